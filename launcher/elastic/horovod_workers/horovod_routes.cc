#include "launcher/elastic/horovod_workers/horovod_routes.h"

#include <climits>

#include "base/format.h"
#include "base/text.h"

namespace hvdrun::elastic {
namespace {

constexpr WorkerTraits kHorovodWorkers{.start_with_round = true, .dense_local_ranks = true};

constexpr std::string_view kPlaceScope = "rank_and_size";
constexpr std::string_view kRegistrationScope = "worker_addresses";
constexpr char kNoPlace[] = "-1,-1,-1,-1,-1,-1";
// Horovod drops a notice that comes in the middle of a reset, so it is repeated.
constexpr Duration kNoticeInterval = std::chrono::seconds(1);

}  // namespace

bool HorovodRoutes::serves(const std::string& scope) {
  return scope == kPlaceScope || scope == kRegistrationScope;
}

bool HorovodRoutes::serves_one_round(const std::string& scope) {
  return protocol::matches_any(scope, "global global_* local_* cross_*");
}

void HorovodRoutes::handle(const launcher::event::Asked& asked, TimePoint now) {
  const auto& [agent, request] = asked;
  const bool registers = request.scope == kRegistrationScope;
  // A registration holds a secret, so nobody gets to read one.
  if (request.method != (registers ? rendezvous::Method::kPut : rendezvous::Method::kGet)) {
    throw Error("the route does not take this method");
  }
  const size_t colon = request.key.rfind(':');
  const int64_t local_rank = parse_integer(request.key.substr(colon + 1)).value_or(-1);
  if (local_rank < 0 || local_rank > INT_MAX) throw Error("its key lacks a number");
  const auto worker =
      membership_.workers().in_slot(request.key.substr(0, colon), static_cast<int>(local_rank));
  if (registers) {
    Registration registration = read_registration(request.value);
    if (worker) registrations_[*worker] = {agent, std::move(registration)};
    reply(agent, request.id, "");
  } else if (!worker) {
    reply(agent, request.id, kNoPlace);
  }
  if (!worker) return;
  // Both requests come from inside elastic.run, the only sign that a Horovod worker holds state.
  membership_.holds_state(*worker, kHorovodWorkers, now);
  if (registers) return;
  awaiting_place_[*worker] = {agent, request.id};
  membership_.asks_for_place(*worker, kHorovodWorkers, membership_.round(), now);
}

void HorovodRoutes::assign(int worker, const std::optional<discovery::Placement>& place) {
  const auto entry = awaiting_place_.extract(worker);
  if (!entry) return;
  reply(entry.mapped().first, entry.mapped().second,
        place ? sformat("{},{},{},{},{},{}", place->rank, place->size, place->local_rank,
                        place->local_size, place->cross_rank, place->cross_size)
              : kNoPlace);
}

void HorovodRoutes::forget(int worker) {
  awaiting_place_.erase(worker);
  registrations_.erase(worker);
}

void HorovodRoutes::set_change_wanted(bool wanted, TimePoint now) {
  next_notice_ = wanted ? std::optional(now) : std::nullopt;
}

std::optional<TimePoint> HorovodRoutes::deadline() const {
  return registrations_.empty() ? std::nullopt : next_notice_;
}

void HorovodRoutes::send_notice_if_due(TimePoint now) {
  if (!deadline() || now < *next_notice_) return;
  next_notice_ = now + kNoticeInterval;
  const auto found = registrations_.find(membership_.workers().members().front());
  if (found == registrations_.end()) return;
  const auto& [agent, registration] = found->second;
  out_.emplace_back(launcher::action::Send{
      agent,
      protocol::Notice{registration.port, hosts_updated_notice(registration.key, ++notices_)}});
}

void HorovodRoutes::reply(int agent, uint64_t id, std::string body) {
  out_.emplace_back(launcher::action::Send{
      agent, rendezvous::Reply{id, rendezvous::Status::kOk, std::move(body)}});
}

}  // namespace hvdrun::elastic
