#pragma once

#include <map>
#include <optional>

#include "launcher/elastic/horovod_workers/registration.h"
#include "launcher/elastic/membership/membership.h"
#include "launcher/job/policy.h"

namespace hvdrun::elastic {

/// All that unmodified Horovod workers need of an elastic launcher: two routes of the rendezvous,
/// and notices of a change. Requests become events of the Membership, and replies are added to
/// `out`. No I/O.
class HorovodRoutes {
 public:
  HorovodRoutes(Membership& membership, launcher::Actions& out)
      : membership_(membership), out_(out) {}

  static bool serves(const std::string& scope);
  /// Whether Horovod's ranks find each other in this scope, anew in each round.
  static bool serves_one_round(const std::string& scope);

  /// Throws Error if the request cannot be read.
  void handle(const launcher::event::Asked& asked, TimePoint now);
  /// Answers the worker's request for a place, if it has made one here. Nothing dismisses it.
  void assign(int worker, const std::optional<discovery::Placement>& place);
  void forget(int worker);

  /// Whether the ranks are to end the round at their next commit.
  void set_change_wanted(bool wanted, TimePoint now);
  /// Call at deadline().
  void send_notice_if_due(TimePoint now);
  [[nodiscard]] std::optional<TimePoint> deadline() const;

 private:
  void reply(int agent, uint64_t id, std::string body);

  Membership& membership_;
  launcher::Actions& out_;
  // By worker, with its agent.
  std::map<int, std::pair<int, uint64_t>> awaiting_place_;
  std::map<int, std::pair<int, Registration>> registrations_;
  std::optional<TimePoint> next_notice_;
  int notices_ = 0;
};

}  // namespace hvdrun::elastic
