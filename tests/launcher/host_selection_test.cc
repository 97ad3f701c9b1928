#include "launcher/restart/host_selection.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "base/format.h"
#include "base/text.h"

namespace hvdrun::launcher {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using Fault = HostSelection::Fault;

std::string text_of(const Lineup& lineup) {
  std::vector<std::string> words;
  for (const auto& [name, ranks] : lineup) words.push_back(sformat("{}{}", name, ranks));
  return join(words, " ");
}

TEST(Lineup, SurvivorsKeepTheirRanks) {
  const Lineup before{{"a", 2}, {"b", 2}, {"c", 2}};
  const auto after = [&](Demand demand, const std::vector<Candidate>& hosts) {
    return text_of(fill_lineup(demand, before, hosts));
  };
  EXPECT_EQ(after({6}, {{"a", 2}, {"c", 2}, {"d", 8}}), "a2 d2 c2");
  EXPECT_EQ(after({6}, {{"a", 2}, {"c", 2}, {"d", 1}, {"e", 1}}), "a2 d1 e1 c2");
  EXPECT_EQ(after({6}, {{"a", 2}, {"c", 4}}), "a2 c4");
  EXPECT_EQ(after({.hosts = {{1, 3}}}, {{"b", 2}, {"c", 2}}), "c2 b2");
  EXPECT_EQ(after({.hosts = {{1, 4}}}, {{"d", 2}, {"c", 2}, {"b", 2}, {"a", 2}}), "a2 b2 c2 d2");
  EXPECT_EQ(after({6}, {{"a", 2}, {"b", 2, true}, {"c", 2}, {"d", 2}}), "a2 d2 c2");
  EXPECT_EQ(after({6}, {{"a", 2}, {"b", 2, true}, {"c", 2}}), "a2 b2 c2");
}

/// Hosts of one slot, named by letters, that answer a HostSelection. It checks every action.
class World {
 public:
  explicit World(HostSelection::Options options, const std::string& names)
      : demand_(options.demand), selection_((options.wait_limit = 30s, options)) {
    list(names);
  }

  void list(const std::string& names) {
    std::vector<discovery::HostSlots> hosts;
    for (const char name : names) hosts.push_back({{name}, 1});
    listed_ = names;
    selection_.list(hosts, now);
  }

  /// Its host dies. If that was in the job, the attempt ends.
  void lose(char name) {
    dead.insert(name);
    if (!agents_.contains(name) || dials_.contains(name)) return;
    drop(name);
    selection_.failed({name}, Fault::kUnreachable, "it is gone", now);
    if (running && has_host(lineup, {name})) fail();
  }

  void fail() {
    for (const auto& host : lineup) passed_.erase(host.name[0]);
    running = false;
    selection_.attempt_ended();
  }

  void pass(Duration time) {
    const TimePoint end = now + time;
    for (int steps = 0; !report; ++steps) {
      ASSERT_LT(steps, 100000) << "it spins";
      const auto actions = selection_.advance(now);
      for (const auto& action : actions)
        std::visit([this](const auto& held) { apply(held); }, action);
      if (!actions.empty()) continue;
      TimePoint next = std::min(selection_.deadline().value_or(end), end);
      const auto dial =
          std::ranges::min_element(dials_, {}, [](const auto& each) { return each.second; });
      if (dial != dials_.end() && dial->second <= next) {
        now = dial->second;
        answer(dials_.extract(dial).key());
        continue;
      }
      now = next;
      if (now == end) return;
    }
  }

  HostSelection& selection() { return selection_; }

  TimePoint now = TimePoint() + 100h;
  std::set<char> dead;  ///< A call to one of these times out.
  std::set<char> sick;
  std::set<char> blocked;           ///< These cannot reach the other hosts.
  std::set<char> blocked_at_start;  ///< The same, but it shows only when an attempt starts.
  bool may_move_hosts = false;
  bool running = false;
  Lineup lineup;
  TimePoint started_at;
  int resizes = 0;
  std::string said;
  std::optional<std::string> report;

 private:
  void answer(char name) {
    if (!dead.contains(name)) return selection_.connected({name});
    drop(name);
    selection_.failed({name}, Fault::kUnreachable, "timed out", now);
  }

  static std::vector<std::pair<std::string, std::string>> pairs_with(const std::set<char>& names,
                                                                     const Lineup& hosts) {
    std::vector<std::pair<std::string, std::string>> pairs;
    for (const auto& one : hosts) {
      for (const auto& other : hosts) {
        if (!names.contains(one.name[0]) || one.name == other.name) continue;
        pairs.emplace_back(one.name, other.name);
      }
    }
    return pairs;
  }

  void drop(char name) {
    agents_.erase(name);
    dials_.erase(name);
    passed_.erase(name);
  }

  void apply(const HostSelection::Connect& action) {
    const char name = action.host[0];
    EXPECT_THAT(listed_, HasSubstr(action.host));
    EXPECT_TRUE(agents_.insert(name).second) << name << " has an agent already";
    dials_[name] = now + (dead.contains(name) ? 20s : 100ms);
  }
  void apply(const HostSelection::Disconnect& action) {
    EXPECT_FALSE(running && has_host(lineup, action.host));
    drop(action.host[0]);
  }
  void apply(const HostSelection::Check& action) {
    const char name = action.host[0];
    EXPECT_TRUE(agents_.contains(name) && !dials_.contains(name));
    EXPECT_FALSE(running && has_host(lineup, action.host));
    if (sick.contains(name)) {
      drop(name);
      return selection_.failed(action.host, Fault::kRejected, "it is sick", now);
    }
    passed_.insert(name);
    selection_.passed(action.host);
  }
  void apply(const HostSelection::TryLinks& action) {
    EXPECT_TRUE(running);
    const auto pairs = pairs_with(blocked, action.lineup);
    selection_.links_tried(pairs, pairs.empty() ? "" : sformat("port {} is closed", ++port_), now);
  }
  void apply(const HostSelection::Announce& action) { said += action.text + "\n"; }
  void apply(const HostSelection::Start& action) {
    EXPECT_FALSE(running);
    EXPECT_TRUE(demand_.is_met_by(action.lineup));
    EXPECT_LE(std::ssize(action.lineup), demand_.hosts ? demand_.hosts->most : INT_MAX);
    if (const auto pairs = pairs_with(blocked_at_start, action.lineup); !pairs.empty()) {
      return selection_.start_failed(pairs, "a port is closed", now);
    }
    std::set<std::string> names;
    for (size_t i = 0; i < action.lineup.size(); ++i) {
      const std::string& name = action.lineup[i].name;
      EXPECT_TRUE(names.insert(name).second) << name << " is there twice";
      EXPECT_TRUE(passed_.contains(name[0])) << name << " was not checked for this attempt";
      if (!may_move_hosts && i < lineup.size() && has_host(action.lineup, lineup[i].name)) {
        EXPECT_EQ(name, lineup[i].name) << text_of(lineup) << " became " << text_of(action.lineup);
      }
    }
    lineup = action.lineup;
    running = true;
    started_at = now;
    selection_.started(now);
  }
  void apply(const HostSelection::Resize&) {
    EXPECT_TRUE(running);
    ++resizes;
    fail();
  }
  void apply(const HostSelection::GiveUp& action) {
    EXPECT_FALSE(running);
    report = action.report;
  }

  Demand demand_;
  HostSelection selection_;
  std::string listed_;
  int port_ = 0;
  std::set<char> agents_;
  std::set<char> passed_;
  std::map<char, TimePoint> dials_;
};

TEST(HostSelection, ADeadSpareDelaysNeitherTheStartNorARestart) {
  World world({.demand = {2}, .keeps_spares = true}, "abcd");
  world.dead = {'c'};
  world.pass(100ms + 1ns);
  EXPECT_EQ(text_of(world.lineup), "a1 b1");
  world.pass(1s);
  world.lose('a');
  world.pass(1ns);
  EXPECT_EQ(text_of(world.lineup), "d1 b1");
}

TEST(HostSelection, WaitsForALostHostButNotForEver) {
  World world({.demand = {2}}, "ab");
  world.pass(1s);
  world.lose('b');
  world.pass(10s);
  EXPECT_THAT(world.said, HasSubstr("waiting up to 30 s for hosts"));
  world.dead.clear();
  world.pass(15s);
  ASSERT_TRUE(world.running);
  world.lose('b');
  world.pass(29s);
  EXPECT_FALSE(world.report);
  world.pass(2s);
  EXPECT_THAT(world.report.value_or(""), HasSubstr("needs 2 slots and has 1\n  b: timed out"));
}

TEST(HostSelection, ASuspectRunsOnlyIfTheJobCannotDoWithoutIt) {
  World world({.demand = {.hosts = {{1, 2}}}}, "ab");
  world.pass(1s);
  world.selection().suspect("a", "it keeps failing", true, world.now);
  world.fail();
  world.pass(1s);
  EXPECT_EQ(text_of(world.lineup), "b1");
  world.lose('b');
  world.pass(1s);
  EXPECT_EQ(text_of(world.lineup), "a1");
}

TEST(HostSelection, NoAttemptStartsWhileItIsHeld) {
  World world({.demand = {1}}, "ab");
  world.pass(1s);
  const TimePoint safe = world.now + 6s;
  world.selection().hold_until(safe, "for a");
  world.lose('a');
  world.pass(1min);
  EXPECT_EQ(world.started_at, safe);
}

TEST(HostSelection, OnlyALastingChangeOfTheListResizesTheJob) {
  World world({.demand = {.hosts = {{2, 3}}}, .follows_list = true}, "ab");
  world.pass(1s);
  for (int i = 0; i < 100; ++i) {
    world.list(i % 2 == 0 ? "ac" : "ba");
    world.pass(2s);
  }
  world.dead = {'d'};
  world.sick = {'e'};
  for (const char* names : {"", "a", "abd", "abe"}) {
    world.list(names);
    world.pass(1h);
  }
  EXPECT_EQ(world.resizes, 0);
  world.list("cba");
  world.pass(4s);
  EXPECT_EQ(text_of(world.lineup), "a1 b1 c1");
  world.list("cb");
  world.pass(4s);
  EXPECT_EQ(text_of(world.lineup), "c1 b1");
  EXPECT_EQ(world.resizes, 2);
}

TEST(HostSelection, AHostWithBlockedLinksNeverStopsTheJob) {
  World world({.demand = {.hosts = {{2, 4}}}, .follows_list = true}, "ab");
  world.pass(1s);
  world.blocked = {'c'};
  world.list("cab");
  world.pass(1h);
  EXPECT_EQ(world.resizes, 0);
  EXPECT_EQ(world.said, "warning: cannot use c: port 1 is closed\n");
  EXPECT_THAT(world.selection().describe_unused(), HasSubstr("Without c: port"));
  world.list("cabd");
  world.pass(1min);
  EXPECT_EQ(text_of(world.lineup), "a1 b1 d1");
  world.blocked.clear();
  world.pass(2h);
  EXPECT_EQ(text_of(world.lineup), "a1 b1 d1 c1");
  EXPECT_EQ(world.selection().describe_unused(), "");
}

TEST(HostSelection, AChangeThatCameToNothingIsRepeatedOnlyForAHostThatIsListedAnew) {
  for (const char* offer : {"abc", "ac"}) {
    World world({.demand = {.hosts = {{2, 3}}}, .follows_list = true}, "ab");
    world.pass(1s);
    world.blocked_at_start = {'c'};
    world.list(offer);
    world.pass(5h);
    EXPECT_EQ(world.resizes, 1);
    EXPECT_TRUE(world.running);
    EXPECT_THAT(world.said, HasSubstr("on a, b\n  Left out c: it and another host cannot reach"));
    world.blocked_at_start.clear();
    world.list("ab");
    world.list(offer);
    world.pass(1min);
    EXPECT_TRUE(has_host(world.lineup, "c"));
  }
}

TEST(HostSelection, GoesBackToTheFormerHostsWhenANewcomerFails) {
  for (const char* offer : {"abc", "ac"}) {
    World world({.demand = {.hosts = {{2, 3}}}, .follows_list = true}, "ab");
    world.pass(1s);
    EXPECT_THAT(world.selection().newcomers(world.now), testing::IsEmpty());
    world.list(offer);
    world.pass(1min);
    EXPECT_THAT(world.selection().newcomers(world.now), testing::ElementsAre("c"));
    EXPECT_THAT(world.selection().newcomers(world.now + 5min), testing::IsEmpty());
    world.selection().turn_back({"c"}, "it failed", world.now);
    world.fail();
    world.pass(5h);
    EXPECT_EQ(text_of(world.lineup), "a1 b1");
    EXPECT_TRUE(world.running && world.resizes == 1);
    EXPECT_THAT(world.selection().newcomers(world.now), testing::IsEmpty());
  }
}

TEST(HostSelection, BadHostsWithNewNamesStopTheJobEverMoreRarely) {
  World world({.demand = {.hosts = {{1, 2}}}, .follows_list = true}, "a");
  world.pass(1s);
  char offered = 'b';
  for (int second = 0; second < 3600; ++second) {
    world.list({'a', offered});
    world.pass(1s);
    if (world.selection().newcomers(world.now).empty()) continue;
    world.selection().turn_back({{offered++}}, "it failed", world.now);
    world.fail();
  }
  EXPECT_EQ(world.resizes, 10);
}

TEST(HostSelection, AnUnprovenSuspectGetsOtherRanksUnlessThereIsASpare) {
  for (const auto& [hosts, expected] : {std::pair("abc", "a1 c1 b1"), {"abcd", "a1 d1 c1"}}) {
    World world({.demand = {.hosts = {{1, 3}}}}, hosts);
    world.may_move_hosts = true;
    world.pass(1s);
    world.selection().suspect("b", "it keeps failing", false, world.now);
    for (int restart = 0; restart < 2; ++restart) {
      world.fail();
      world.pass(1s);
      EXPECT_EQ(text_of(world.lineup), expected);
    }
  }
}

TEST(HostSelection, WhateverHappensTheJobRunsOnCheckedHostsOrEndsWithAReport) {
  for (unsigned seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    const int least = 1 + below(3);
    const bool follows = below(2) == 0;
    const Demand demand =
        below(2) == 0 ? Demand{least} : Demand{.hosts = {{least, least + below(3)}}};
    const std::string all = "abcdefgh";
    World world({.demand = demand, .follows_list = follows, .keeps_spares = below(2) == 0}, all);
    for (int step = 0; step < 40 && !world.report; ++step) {
      const char host = all[below(8)];
      const int kind = below(10);
      if (kind == 0) world.lose(host);
      if (kind == 1) world.dead.erase(host);
      if (kind == 2) world.sick.insert(host);
      if (kind == 3) world.sick.erase(host);
      if (kind == 4) world.selection().suspect({host}, "it keeps failing", true, world.now);
      if (kind == 5 && world.running) world.fail();
      if (kind == 6 && follows) world.list(all.substr(below(4), below(8)));
      if (kind == 7) world.blocked = {host};
      if (kind == 8 && world.running && world.selection().newcomers(world.now).contains({host})) {
        world.selection().turn_back({{host}}, "it failed", world.now);
        world.fail();
      }
      world.pass(below(4) == 0 ? 20s : 50ms * below(20));
    }
    world.pass(2min);
    ASSERT_NE(world.running, world.report.has_value());
    if (world.report) {
      EXPECT_THAT(*world.report, HasSubstr("too few hosts"));
      continue;
    }
    // Once all is well again, a job that follows its list grows to its full size and stays there.
    world.dead.clear();
    world.sick.clear();
    world.blocked.clear();
    world.list("");
    world.list(all);
    world.pass(2h);
    const int resizes = world.resizes;
    world.pass(2h);
    EXPECT_TRUE(world.running && world.resizes == resizes);
    EXPECT_TRUE(!follows || demand.is_filled_by(world.lineup)) << text_of(world.lineup);
  }
}

}  // namespace
}  // namespace hvdrun::launcher
