#pragma once

#include <map>
#include <optional>

#include "launcher/elastic/horovod_workers/registration.h"
#include "launcher/elastic/membership/membership.h"
#include "launcher/job/policy.h"

namespace hvdrun::elastic {

/// Provides what unmodified Horovod workers need from an elastic launcher: two rendezvous routes,
/// and notices that the hosts have changed. Requests become events of the Membership, and replies
/// are added to `out`. No I/O.
class HorovodRoutes {
 public:
  HorovodRoutes(Membership& membership, launcher::Actions& out)
      : membership_(membership), out_(out) {}

  static bool serves(const std::string& scope);
  /// Whether this is a scope through which Horovod's ranks find each other, and which must
  /// therefore be cleared for each round.
  static bool serves_one_round(const std::string& scope);

  /// Throws Error if the request cannot be read.
  void handle(const launcher::event::Asked& asked, TimePoint now);
  /// Answers the worker's pending request for a placement, if it came through these routes. An
  /// empty `place` tells the worker to exit.
  void assign(int worker, const std::optional<discovery::Placement>& place);
  void forget(int worker);

  /// Sets whether the ranks should end the round at their next commit.
  void set_change_wanted(bool wanted, TimePoint now);
  /// Call at deadline().
  void send_notice_if_due(TimePoint now);
  [[nodiscard]] std::optional<TimePoint> deadline() const;

 private:
  void reply(int agent, uint64_t id, std::string body);

  Membership& membership_;
  launcher::Actions& out_;
  // Both maps are keyed by worker. The first element of each pair is the worker's agent.
  std::map<int, std::pair<int, uint64_t>> awaiting_place_;
  std::map<int, std::pair<int, Registration>> registrations_;
  std::optional<TimePoint> next_notice_;
  int notices_ = 0;
};

}  // namespace hvdrun::elastic
