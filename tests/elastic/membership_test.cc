#include "launcher/elastic/membership/membership.h"

#include <gmock/gmock.h>

#include <csignal>

#include "base/format.h"

namespace hvdrun::elastic {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

using enum contract::Failure::Kind;

/// A job that trains on hosts a, b and c, as workers 0, 1 and 2.
class Job {
 public:
  enum class Stage { kStarted, kTraining };

  explicit Job(const Options& options = {}, Stage stage = Stage::kTraining) : job(options, now, 1) {
    job.hosts_listed({"a", "b", "c"});
    after();
    for (const char* host : {"a", "b", "c"}) job.host_ready(host, 1);
    after();
    if (stage == Stage::kStarted) return;
    for (const int id : job.workers().members()) job.holds_state(id, kOwnWorkers, now);
  }

  /// The actions, in words.
  std::string after(Duration pause = {}) {
    now += pause;
    std::string text;
    for (const Action& action : job.advance(now)) {
      text += std::visit([](const auto& held) { return words(held); }, action) + "|";
    }
    return text;
  }

  std::string come_back(std::initializer_list<int> workers) {
    for (const int id : workers) job.asks_for_place(id, kOwnWorkers, INT_MAX, now);
    return after();
  }

  std::string resume() {
    for (const int id : job.workers().members()) job.holds_state(id, kOwnWorkers, now);
    return after();
  }

  void kill(int worker) {
    job.exited({.id = protocol::ProcessId::rank(worker), .signal = SIGKILL}, now);
  }
  void exit(int worker, int code) {
    job.exited({.id = protocol::ProcessId::rank(worker), .code = code}, now);
  }
  /// Both are ranks.
  void accuse(int witness, contract::Failure::Kind kind, int culprit) {
    job.reported(job.workers().members().at(witness),
                 {kind, {culprit}, witness, job.round(), "no answer"}, now);
  }

  TimePoint now = TimePoint() + 100h;
  Membership job;

 private:
  static std::string words(const Connect& action) { return "connect " + action.host; }
  static std::string words(const Release& action) { return "release " + action.host; }
  static std::string words(const CheckLinks&) { return "check"; }
  static std::string words(const Start& a) { return sformat("start {} on {}", a.worker, a.host); }
  static std::string words(const BeginRound& action) { return sformat("round {}", action.round); }
  static std::string words(const Assign& a) { return sformat("{}={}", a.worker, a.place.rank); }
  static std::string words(const Dismiss& action) { return sformat("dismiss {}", action.worker); }
  static std::string words(const Kill& action) { return sformat("kill {}", action.worker); }
  static std::string words(const AskForChange&) { return "change"; }
  static std::string words(const EndRound&) { return "abort"; }
  static std::string words(const Complete&) { return "complete"; }
  static std::string words(const Announce& action) { return action.text; }
  static std::string words(const EndJob& a) { return sformat("end {} {}", a.status, a.report); }
};

TEST(Membership, ALossIsToldAtOnceAndGetsOneLine) {
  Job j;
  j.kill(0);
  EXPECT_EQ(j.after(), "abort|");
  EXPECT_EQ(j.come_back({2}), "");
  EXPECT_EQ(j.come_back({1}), "round 2|1=0|2=1|");
  j.after(250ms);
  EXPECT_EQ(j.resume(),
            "rank 0 on a was killed by SIGKILL; now 2 ranks on 2 hosts, after a pause of 0.25 s|");
}

TEST(Membership, TheCoolDownDoublesUpToItsLimit) {
  Job j({.shortest_cooldown = 10s, .longest_cooldown = 60s});
  j.job.hosts_listed({"a", "b", "c", "d"});
  EXPECT_EQ(j.after(), "connect d|");
  for (const auto& [least, most] : {std::pair(20s, 30s), {40s, 50s}, {60s, 60s}}) {
    j.job.host_failed("d", "refused", j.now);
    EXPECT_THAT(j.after(), HasSubstr("cannot use d for the next"));
    EXPECT_EQ(j.after(least - 1ms), "");
    EXPECT_EQ(j.after(most - least + 1ms), "connect d|");
  }
}

TEST(Membership, APreemptedHostIsLeftAloneUntilItMustHaveGone) {
  Job j;
  j.job.host_preempted("c");
  EXPECT_EQ(j.after(), "change|");
  EXPECT_EQ(j.come_back({0, 1, 2}), "abort|dismiss 2|round 2|0=0|1=1|");
  j.exit(2, 0);
  EXPECT_EQ(j.after(), "release c|");
  EXPECT_EQ(j.after(119s), "");
  EXPECT_EQ(j.after(1s), "connect c|");
}

TEST(Membership, ANewWorkerInterruptsNobodyUntilItIsReady) {
  Job j;
  j.job.hosts_listed({"a", "b", "c", "d"});
  j.after();
  j.job.host_ready("d", 1);
  EXPECT_EQ(j.after(), "start 3 on d|");
  EXPECT_EQ(j.after(5min), "");
  EXPECT_EQ(j.come_back({3}), "change|");
  EXPECT_EQ(j.come_back({0, 1, 2}), "abort|round 2|0=0|1=1|2=2|3=3|");
}

TEST(Membership, TheLastHolderHandsTheStateOverBeforeItLeaves) {
  Job j;
  j.job.hosts_listed({"d"});
  j.after();
  EXPECT_THAT(j.come_back({0, 1, 2}), AllOf(HasSubstr("dismiss 1|dismiss 2|"), HasSubstr("waiting"),
                                            Not(HasSubstr("dismiss 0"))));
  j.job.host_ready("d", 1);
  j.after();
  EXPECT_EQ(j.come_back({3}), "round 2|0=0|3=1|");
  EXPECT_THAT(j.resume(), testing::EndsWith("|change|"));
  EXPECT_EQ(j.come_back({0, 3}), "abort|dismiss 0|round 3|3=0|");
}

TEST(Membership, AJobDoesNotGoOnWithoutItsState) {
  Job j;
  j.job.hosts_listed({"a", "b", "c", "d"});
  j.after();
  j.job.host_ready("d", 1);
  j.after();
  j.come_back({3, 0, 1, 2});
  for (const int id : {0, 1, 2}) j.kill(id);
  EXPECT_THAT(j.come_back({3}), HasSubstr("end 137 no rank that holds the state is left"));
}

TEST(Membership, AnExitWithZeroIsNoCompletion) {
  Job j;
  j.exit(1, 0);
  EXPECT_EQ(j.come_back({0, 2}), "abort|round 2|0=0|2=1|");
}

TEST(Membership, ARankThatIsKilledAfterTrainingFailsTheJob) {
  for (const int killed : {0, 2}) {
    Job j;
    for (const int id : {0, 1, 2}) j.job.finished(id);
    EXPECT_EQ(j.after(), "complete|");
    for (const int id : {0, 1, 2}) id == killed ? j.kill(id) : j.exit(id, 0);
    EXPECT_THAT(j.after(), HasSubstr("end 137"));
  }
}

TEST(Membership, AFirstWorkerThatHangsBeforeInitIsNamedAndThenKilled) {
  Job j({.timeout = 60s}, Job::Stage::kStarted);
  EXPECT_EQ(j.after(1h), "");
  for (const int id : {0, 2}) j.job.asks_for_place(id, kOwnWorkers, 0, j.now);
  EXPECT_EQ(j.after(), "0=0|2=2|");
  EXPECT_EQ(j.after(15s), "waiting up to 60 s for rank 1 on b to call init()|");
  EXPECT_EQ(j.after(45s), "kill 1|abort|");
  EXPECT_THAT(j.come_back({0, 2}),
              HasSubstr("round 2|0=0|2=1|rank 1 on b did not call init() within 60 s"));
}

TEST(Membership, TheStallLimitCoversAWorkerThatIsStillBeforeInitWhenTheFirstRoundEnds) {
  Job j({.stall_limit = 10s, .shortest_cooldown = 1h}, Job::Stage::kStarted);
  j.kill(0);
  j.come_back({2});
  EXPECT_THAT(j.after(9s), Not(HasSubstr("kill 1")));
  EXPECT_THAT(j.after(1s), AllOf(HasSubstr("kill 1"), HasSubstr("rank 1 on b stalled the job")));
}

TEST(Membership, ANewWorkerThatTheSurvivorsWaitForIsNamed) {
  Job j({.start_size = 3, .min_size = 3, .shortest_cooldown = 1h});
  j.kill(0);
  j.come_back({1, 2});
  j.job.hosts_listed({"a", "b", "c", "d"});
  j.after();
  j.job.host_ready("d", 1);
  j.after();
  EXPECT_THAT(j.after(60s), HasSubstr("no call of init() yet from a new worker on d"));
}

TEST(Membership, ASurvivorThatHangsIsKilled) {
  Job j({.timeout = 60s, .shortest_cooldown = 1h});
  j.kill(0);
  j.come_back({1});
  EXPECT_THAT(j.after(59s), HasSubstr("waiting up to 60 s for rank 2 on c to come back"));
  EXPECT_EQ(j.after(1s), "kill 2|round 2|1=0|");
}

TEST(Membership, TheStallLimitBoundsTheWaitForASurvivorOnceAnotherIsBack) {
  Job j({.stall_limit = 10s, .shortest_cooldown = 1h});
  j.kill(0);
  EXPECT_THAT(j.after(100s), Not(HasSubstr("kill 2")));
  j.come_back({1});
  EXPECT_THAT(j.after(9s), Not(HasSubstr("kill 2")));
  EXPECT_EQ(j.after(1s), "kill 2|round 2|1=0|");
  EXPECT_THAT(j.resume(), HasSubstr("rank 2 on c stalled the job, and was killed"));
}

TEST(Membership, AfterTrainingTheStatusIsThatOfTheRankThatTheOthersLost) {
  Job j;
  for (const int id : {0, 1, 2}) j.job.finished(id);
  j.accuse(0, kExiting, 1);
  j.exit(0, 1);
  j.exit(2, 0);
  j.exit(1, 42);
  EXPECT_THAT(j.after(), HasSubstr("end 42 rank 1 on b exited with code 42"));
}

TEST(Membership, OneEndOfACutLinkLeavesAndMustConnectAnew) {
  Job j;
  j.accuse(1, kUnreachable, 2);
  EXPECT_EQ(j.come_back({0, 1, 2}), "abort|check|");
  j.job.links_checked({{"b", "c"}, {"c", "b"}});
  EXPECT_EQ(j.after(), "dismiss 2|round 2|0=0|1=1|");
  EXPECT_THAT(j.resume(), testing::StartsWith("c left: it is cut off from b; now 2 ranks"));
  j.exit(2, 0);
  EXPECT_EQ(j.after(), "release c|");
  EXPECT_EQ(j.after(3s), "connect c|");
}

TEST(Membership, TheHostThatIsCutOffFromAllLeavesWhoeverComplainedFirst) {
  Job j;
  j.accuse(1, kUnreachable, 0);
  j.come_back({0, 1, 2});
  j.job.links_checked({{"a", "b"}, {"a", "c"}});
  EXPECT_EQ(j.after(), "dismiss 0|round 2|1=0|2=1|");
}

TEST(Membership, OfTwoHostsTheOneThatAnswersStays) {
  Job j({.shortest_cooldown = 1h});
  j.kill(2);
  j.come_back({0, 1});
  j.accuse(1, kUnreachable, 0);
  j.come_back({1});
  j.job.links_checked({{"b", "a"}});
  EXPECT_EQ(j.after(), "kill 0|round 3|1=0|");
}

TEST(Membership, ALinkThatTheHostsFindWorkingGetsOneMoreChance) {
  Job j;
  for (const char* expected : {"round 2|0=0|1=1|2=2|", "dismiss 2|round 3|0=0|1=1|"}) {
    j.accuse(1, kUnreachable, 2);
    j.come_back({0, 1, 2});
    j.job.links_checked({});
    EXPECT_EQ(j.after(), expected);
  }
}

TEST(Membership, AStalledRankIsKilledAndItsHostReturnsOnlyIfTheJobNeedsIt) {
  Job j({.start_size = 3, .min_size = 2});
  j.accuse(0, kStalled, 1);
  j.come_back({0, 2});
  j.job.links_checked({});
  EXPECT_EQ(j.after(1s), "kill 1|round 2|0=0|2=1|");
  j.kill(1);
  EXPECT_THAT(j.resume(),
              testing::StartsWith("rank 1 on b stalled the job, and was killed; now 2"));
  EXPECT_EQ(j.after(30min), "");
  j.kill(2);
  EXPECT_THAT(j.come_back({0}), HasSubstr("start 3 on b|"));
}

TEST(Membership, AHostThatStallsTheJobTwiceStaysOutWhateverTheCoolDown) {
  Job j({.longest_cooldown = 1s});
  for (const int worker : {2, 3}) {
    j.accuse(0, kStalled, 2);
    j.come_back({0, 1});
    j.job.links_checked({});
    EXPECT_THAT(j.after(1s), HasSubstr(sformat("kill {}|", worker)));
    j.kill(worker);
    j.resume();
    EXPECT_EQ(j.after(1min), worker == 2 ? "start 3 on c|" : "");
    if (worker == 2) j.come_back({3, 0, 1});
  }
}

TEST(Membership, ASpareIsPreferredToAHostThatHasStalledTheJob) {
  Job j({.start_size = 3, .min_size = 3, .max_size = 3});
  j.job.hosts_listed({"a", "b", "c", "d"});
  j.after();
  j.job.host_ready("d", 1);
  j.accuse(0, kStalled, 1);
  j.come_back({0, 2});
  j.job.links_checked({});
  EXPECT_THAT(j.after(1s), HasSubstr("start 3 on d|"));
  j.kill(1);
  j.come_back({3});
  j.job.host_ready("d", 2);
  j.after(1min);
  j.kill(0);
  EXPECT_THAT(j.after(), HasSubstr("start 4 on d|"));
}

TEST(Membership, TheLastHolderOfTheStateIsNotKilledOnAnAccusation) {
  Job j;
  j.accuse(0, kStalled, 1);
  j.kill(0);
  j.kill(2);
  j.after();
  j.job.links_checked({});
  EXPECT_THAT(j.after(1min), Not(HasSubstr("kill 1")));
}

TEST(Membership, WhileTheJobStopsItsMembersStillGetARoundInWhichToSave) {
  Job j({.start_size = 3, .min_size = 3});
  for (const char* host : {"a", "b", "c"}) j.job.host_preempted(host);
  EXPECT_EQ(j.after(), "change|");
  j.job.wind_down();
  j.kill(2);
  EXPECT_THAT(j.come_back({0, 1}), HasSubstr("round 2|0=0|1=1|"));
  for (const int id : {0, 1}) j.job.finished(id);
  EXPECT_EQ(j.after(), "complete|");
}

TEST(Membership, TheWaitForSlotsEnds) {
  Job j({.start_size = 3, .min_size = 3, .timeout = 60s, .shortest_cooldown = 1h});
  j.job.host_failed("b", "silence", j.now);
  EXPECT_THAT(j.come_back({0, 2}),
              HasSubstr("b was lost: silence; waiting, with 2 of 3 slots ready"));
  EXPECT_THAT(j.after(60s), HasSubstr("end 255 gave up waiting for hosts after 60 s"));
}

TEST(Slots, LocalRanksStayAndRankZeroHoldsTheState) {
  const auto slots = assign_ranks({{"a", 0, 7}, {"b", 2, 8, true}, {"b", 0, 9}});
  EXPECT_EQ(slots[0].worker, 8);
  EXPECT_EQ(slots[0].place, (discovery::Placement{0, 0, 3, 2, 2, 0, 1}));
  EXPECT_EQ(slots[1].place, (discovery::Placement{0, 1, 3, 0, 2, 0, 2}));
  EXPECT_EQ(slots[2].place, (discovery::Placement{1, 2, 3, 0, 1, 1, 2}));
}

}  // namespace
}  // namespace hvdrun::elastic
