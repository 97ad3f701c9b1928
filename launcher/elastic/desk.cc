#include "launcher/elastic/desk.h"

#include <climits>

#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"

namespace hvdrun::elastic {
namespace {

using contract::RoundState;
using rendezvous::Method;

constexpr std::string_view kPlaceScope = "rank_and_size";
constexpr std::string_view kRegistrationScope = "worker_addresses";
constexpr char kNoPlace[] = "-1,-1,-1,-1,-1,-1";

int number_in(std::string_view text) {
  const auto number = typed_integer(text);
  if (!number || *number < 0 || *number > INT_MAX) throw Error("its key lacks a number");
  return static_cast<int>(*number);
}

}  // namespace

bool Desk::handle(int agent, const rendezvous::Request& request, TimePoint now) {
  const bool own = request.scope == contract::kElasticScope;
  if (!own && request.scope != kPlaceScope && request.scope != kRegistrationScope) return false;
  const Caller caller{agent, request.id};
  try {
    own ? handle_own(caller, request, now) : handle_horovod(caller, request, now);
  } catch (const Error& error) {
    reply(caller, error.what(), rendezvous::Status::kBadRequest);
    throw Error(sformat("refused a worker's request for {}: {}",
                        in_quotes("/" + request.scope + "/" + request.key), error.what()));
  }
  return true;
}

void Desk::handle_own(Caller caller, const rendezvous::Request& request, TimePoint now) {
  const contract::ElasticRoute route = contract::parse_route(request.key);
  if (const auto* place = std::get_if<contract::PlaceRoute>(&route)) {
    awaiting_place_[place->worker] = {caller, Runtime::kOwn};
    membership_.asks_for_place(place->worker, Runtime::kOwn, place->last_round, now);
  } else if (const auto* news = std::get_if<contract::NewsRoute>(&route)) {
    if (news->round != round_) {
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
    report(std::get<contract::ProgressRoute>(route).worker,
           wire::decode<contract::Progress>(request.value), now);
    reply(caller, "");
  }
}

void Desk::report(int worker, const contract::Progress& progress, TimePoint now) {
  using enum contract::Progress::Kind;
  if (progress.kind == kHoldsState) return membership_.holds_state(worker, Runtime::kOwn, now);
  if (progress.kind == kCommitted) return membership_.committed();
  membership_.met_error(worker, progress.text, progress.kind == kUnreachable);
}

void Desk::handle_horovod(Caller caller, const rendezvous::Request& request, TimePoint now) {
  const bool registers = request.scope == kRegistrationScope;
  // A registration holds a secret, so nobody gets to read one.
  if (request.method != (registers ? Method::kPut : Method::kGet)) {
    throw Error("the route does not take this method");
  }
  const size_t colon = request.key.rfind(':');
  const auto worker =
      membership_.worker_in(request.key.substr(0, colon), number_in(request.key.substr(colon + 1)));
  if (registers) {
    Registration registration = read_registration(request.value);
    if (worker) registrations_[*worker] = {caller.agent, std::move(registration)};
    reply(caller, "");
  } else if (!worker) {
    reply(caller, kNoPlace);
  }
  if (!worker) return;
  // Both are sent from within elastic.run, which is all that Horovod says of its state.
  membership_.holds_state(*worker, Runtime::kHorovod, now);
  if (registers) return;
  awaiting_place_[*worker] = {caller, Runtime::kHorovod};
  membership_.asks_for_place(*worker, Runtime::kHorovod, round_, now);
}

void Desk::begin_round(int round) {
  round_ = round;
  news_ = {};
}

void Desk::assign(int worker, const discovery::Placement& place, const std::string& address) {
  const auto entry = awaiting_place_.extract(worker);
  if (!entry) return;
  const auto [caller, runtime] = entry.mapped();
  reply(caller, runtime == Runtime::kHorovod
                    ? sformat("{},{},{},{},{},{}", place.rank, place.size, place.local_rank,
                              place.local_size, place.cross_rank, place.cross_size)
                    : wire::encode(contract::Assignment{
                          round_, place.rank, place.size, place.local_rank, place.local_size,
                          place.cross_rank, place.cross_size, address}));
}

void Desk::dismiss(int worker) {
  const auto entry = awaiting_place_.extract(worker);
  if (!entry) return;
  const auto [caller, runtime] = entry.mapped();
  reply(caller, runtime == Runtime::kHorovod ? kNoPlace : wire::encode(contract::Assignment{}));
}

void Desk::ask_for_change() { publish({RoundState::kChanging}); }

void Desk::end_round(const std::string& reason) {
  publish({RoundState::kOver, reason});
  reply_to_all(awaiting_finish_, "");
}

void Desk::complete() { reply_to_all(awaiting_finish_, contract::kAllFinished); }

void Desk::forget(int worker) {
  awaiting_place_.erase(worker);
  registrations_.erase(worker);
}

bool Desk::notify_horovod() {
  if (news_.state != RoundState::kChanging || registrations_.empty()) return false;
  const auto found = registrations_.find(membership_.members().front());
  if (found == registrations_.end()) return true;
  const auto& [agent, registration] = found->second;
  send_(agent,
        protocol::Notice{registration.port, hosts_updated_notice(registration.key, ++notices_)});
  return true;
}

void Desk::publish(contract::RoundNews news) {
  news_ = std::move(news);
  reply_to_all(awaiting_news_, wire::encode(news_));
}

void Desk::reply(Caller caller, std::string body, rendezvous::Status status) {
  send_(caller.agent, rendezvous::Reply{caller.id, status, std::move(body)});
}

void Desk::reply_to_all(std::vector<Caller>& callers, const std::string& body) {
  for (const Caller caller : std::exchange(callers, {})) reply(caller, body);
}

}  // namespace hvdrun::elastic
