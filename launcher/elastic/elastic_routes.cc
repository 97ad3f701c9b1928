#include "launcher/elastic/elastic_routes.h"

namespace hvdrun::elastic {

using contract::RoundState;

void ElasticRoutes::handle(const launcher::event::Asked& asked, TimePoint now) {
  const Caller caller{asked.agent, asked.request.id};
  const contract::ElasticRoute route = contract::parse_route(asked.request.key);
  if (const auto* place = std::get_if<contract::PlaceRoute>(&route)) {
    awaiting_place_[place->worker] = caller;
    membership_.asks_for_place(place->worker, kOwnWorkers, place->last_round, now);
  } else if (const auto* news = std::get_if<contract::NewsRoute>(&route)) {
    if (news->round != membership_.round()) {
      reply(caller, wire::encode(contract::RoundNews{RoundState::kOver, "the ranks changed"}));
    } else if (news_.state != news->known) {
      reply(caller, wire::encode(news_));
    } else {
      awaiting_news_.push_back(caller);
    }
  } else if (const auto* finish = std::get_if<contract::FinishRoute>(&route)) {
    if (news_.state == RoundState::kOver) return reply(caller, "");
    awaiting_finish_.push_back(caller);
    membership_.finished(finish->worker);
  } else {
    const auto kind = wire::decode<contract::Progress>(asked.request.value).kind;
    if (kind == contract::Progress::Kind::kCommitted) membership_.committed();
    if (kind == contract::Progress::Kind::kHoldsState) {
      membership_.holds_state(std::get<contract::ProgressRoute>(route).worker, kOwnWorkers, now);
    }
    reply(caller, "");
  }
}

void ElasticRoutes::assign(int worker, const contract::Assignment& assignment) {
  if (const auto entry = awaiting_place_.extract(worker))
    reply(entry.mapped(), wire::encode(assignment));
}

void ElasticRoutes::end_round(const std::string& reason, bool ranks_go_on) {
  publish({RoundState::kOver, reason, ranks_go_on});
  reply_to_all(awaiting_finish_, "");
}

void ElasticRoutes::publish(contract::RoundNews news) {
  news_ = std::move(news);
  reply_to_all(awaiting_news_, wire::encode(news_));
}

void ElasticRoutes::reply(Caller caller, std::string body) {
  out_.emplace_back(launcher::action::Send{
      caller.agent, rendezvous::Reply{caller.id, rendezvous::Status::kOk, std::move(body)}});
}

void ElasticRoutes::reply_to_all(std::vector<Caller>& callers, const std::string& body) {
  for (const Caller caller : std::exchange(callers, {})) reply(caller, body);
}

}  // namespace hvdrun::elastic
