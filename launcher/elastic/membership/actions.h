#pragma once

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "base/clock.h"
#include "discovery/plan/rank_plan.h"

/// Actions that the Membership returns for the launcher to carry out. A worker is one process,
/// identified by a unique number.
namespace hvdrun::elastic {

/// Connect to the host and check it. Answer with host_ready() or host_failed(), unless the host is
/// released first.
struct Connect {
  std::string host;
  std::set<std::string> must_reach;  ///< Hosts that this host failed to reach earlier.
};

/// End the host's agent, with whatever still runs there. Send no more events from that host.
struct Release {
  std::string host;
};

/// Test the connections between the hosts. Answer with links_checked().
struct CheckLinks {
  std::set<std::string> suspects;  ///< The hosts that must take part.
};

/// Start a worker. If training continues meanwhile, `place` is only the worker's likely placement.
struct Start {
  int worker = 0;
  std::string host;
  discovery::Placement place;
};

/// Comes before the round's Start and Assign actions.
struct BeginRound {
  int round = 0;
};

/// The answer to asks_for_place().
struct Assign {
  int worker = 0;
  discovery::Placement place;
};

/// The answer to asks_for_place() that tells the worker to exit.
struct Dismiss {
  int worker = 0;
};

struct Kill {
  int worker = 0;
};

/// Have the ranks end the round at their next commit.
struct AskForChange {};

/// Have the ranks end the round at once.
struct EndRound {
  std::string reason;
  bool ranks_go_on = false;  ///< As in contract::RoundNews.
};

/// Every rank has returned from its training function.
struct Complete {};

struct Announce {
  std::string text;
};

/// The last action.
struct EndJob {
  int status = 0;
  std::string report;
};

using Action = std::variant<Connect, Release, CheckLinks, Start, BeginRound, Assign, Dismiss, Kill,
                            AskForChange, EndRound, Complete, Announce, EndJob>;
using Actions = std::vector<Action>;

/// State that the parts of the Membership share: the current time, the next deadline, and the
/// actions collected since the last advance().
struct PendingActions {
  TimePoint now;
  std::optional<TimePoint> deadline;
  Actions actions;

  void add(Action action) { actions.push_back(std::move(action)); }
  /// Whether `time` has been reached. If not, makes sure that `deadline` is no later than `time`.
  bool due(TimePoint time) {
    if (now < time) deadline = std::min(time, deadline.value_or(time));
    return now >= time;
  }
};

}  // namespace hvdrun::elastic
