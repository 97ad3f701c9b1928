#pragma once

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "base/clock.h"
#include "discovery/plan/rank_plan.h"

/// What the Membership has the launcher do. A worker is one process, with a number of its own.
namespace hvdrun::elastic {

/// Reach and check the host. host_ready() or host_failed() must follow, unless it is released.
struct Connect {
  std::string host;
  std::set<std::string> must_reach;  ///< The hosts that it was once cut off from.
};

/// End the host's agent, with whatever still runs there. No more events may come from it.
struct Release {
  std::string host;
};

/// Have the hosts call each other. links_checked() must follow.
struct CheckLinks {
  std::set<std::string> suspects;  ///< The hosts that must take part.
};

/// A worker that starts while training goes on gets the place that it is likely to have.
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

/// The other answer: the worker is to exit.
struct Dismiss {
  int worker = 0;
};

struct Kill {
  int worker = 0;
};

/// Have the ranks end the round at their next commit.
struct AskForChange {};

/// Have the ranks end it now.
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

/// The time, and what the parts of the Membership have asked for since it last advanced.
struct Agenda {
  TimePoint now;
  std::optional<TimePoint> deadline;
  Actions actions;

  void add(Action action) { actions.push_back(std::move(action)); }
  /// Whether the time has come. If not, it becomes a deadline.
  bool due(TimePoint time) {
    if (now < time) deadline = std::min(time, deadline.value_or(time));
    return now >= time;
  }
};

}  // namespace hvdrun::elastic
