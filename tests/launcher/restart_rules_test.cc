#include "launcher/restart/restart_rules.h"

#include <gmock/gmock.h>

#include "launcher/restart/lost_time.h"

namespace hvdrun::launcher {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

FailedAttempt failure(const std::string& host, Duration ran,
                      std::vector<std::string> hosts = {"a", "b"}, int status = 1) {
  return {
      .status = status, .host = host, .last_line = "oops", .hosts = std::move(hosts), .ran = ran};
}

int restarts_granted(int limit, const FailedAttempt& attempt) {
  RestartRules rules(limit);
  while (rules.decide(attempt).restart) continue;
  return rules.restarts();
}

TEST(RestartRules, OnlyAJobThatKeepsFailingEarlyLosesItsRestarts) {
  EXPECT_EQ(restarts_granted(3, failure("", 10ms)), 3);
  EXPECT_EQ(restarts_granted(1000, failure("", 10ms)), 5);
  EXPECT_EQ(restarts_granted(1000, failure("", 40s)), 11);
  EXPECT_EQ(restarts_granted(1000, failure("", 5min)), 1000);
  EXPECT_EQ(restarts_granted(1000, failure("", 5s, {"a"}, 137)), 1000);
  EXPECT_EQ(restarts_granted(1000, {.status = 255, .lost_a_host = true}), 1000);
}

TEST(RestartRules, PausesOnlyForQuickFailuresInARow) {
  RestartRules rules(100);
  EXPECT_EQ(rules.decide(failure("", 1s)).pause, 0s);
  EXPECT_EQ(rules.decide(failure("", 1s)).pause, 250ms);
  EXPECT_EQ(rules.decide(failure("", 1s)).pause, 500ms);
  EXPECT_EQ(rules.decide(failure("", 1min)).pause, 0s);
  EXPECT_EQ(rules.decide(failure("", 1s)).pause, 0s);
}

TEST(RestartRules, SuspectsAHostOnlyForFailuresInARow) {
  RestartRules rules(100);
  for (const char* host : {"a", "b", "a", "", "b"}) {
    EXPECT_EQ(rules.decide(failure(host, 5min)).suspect, "");
  }
  EXPECT_EQ(rules.decide(failure("b", 2h)).suspect, "");
  EXPECT_EQ(rules.decide(failure("b", 5min)).suspect, "b");
}

TEST(RestartRules, AFailureThatOutlivesItsSuspectBlamesNoHostAgain) {
  RestartRules rules(100);
  EXPECT_EQ(rules.decide(failure("a", 5min)).suspect, "");
  EXPECT_EQ(rules.decide(failure("a", 5min)).suspect, "a");
  EXPECT_EQ(rules.decide(failure("c", 5min, {"c", "b"})).acquitted, "a");
  for (int i = 0; i < 5; ++i) EXPECT_EQ(rules.decide(failure("c", 5min, {"c", "b"})).suspect, "");
  // Another kind of failure is judged afresh.
  EXPECT_EQ(rules.decide(failure("b", 5min, {"c", "b"}, 139)).suspect, "");
  EXPECT_EQ(rules.decide(failure("b", 5min, {"c", "b"}, 139)).suspect, "b");
}

TEST(RestartRules, ASuspectIsProvenOnlyIfTheFailureFollowsItToOtherRanks) {
  const auto after_swap = [](const std::string& host, int rank) {
    RestartRules rules(100);
    FailedAttempt attempt = failure("b", 5min);
    attempt.rank = 1;
    for (int i = 0; i < 3; ++i) EXPECT_FALSE(rules.decide(attempt).is_proven);
    attempt = failure(host, 5min, {"b", "a"});
    attempt.rank = rank;
    return rules.decide(attempt);
  };
  EXPECT_TRUE(after_swap("b", 0).is_proven);
  EXPECT_EQ(after_swap("a", 1).acquitted, "b");
  // A host with most of the ranks keeps some of them when it moves.
  EXPECT_FALSE(after_swap("b", 1).is_proven);

  RestartRules rules(100);
  const FailedAttempt loss{.status = 255, .host = "b", .lost_a_host = true, .hosts = {"a", "b"}};
  EXPECT_EQ(rules.decide(loss).suspect, "");
  EXPECT_TRUE(rules.decide(loss).is_proven);
}

TEST(RestartRules, AMuchLaterFailureAcquitsNobody) {
  RestartRules rules(100);
  EXPECT_EQ(rules.decide(failure("a", 20s)).suspect, "");
  EXPECT_EQ(rules.decide(failure("a", 20s)).suspect, "a");
  EXPECT_EQ(rules.decide(failure("b", 30min, {"c", "b"})).acquitted, "");
}

TEST(LostTime, AddsUpByCauseAndByStep) {
  const std::string text =
      describe_lost_time({{.cause = "rank 1 on b exited with code 1", .stopping = 20ms},
                          {.cause = "lost b", .noticing = 25s, .waiting_for_hosts = 7s},
                          {.cause = "rank 1 on b exited with code 1", .stopping = 30ms},
                          {.stopping = 2s}},
                         1h);
  EXPECT_THAT(text,
              HasSubstr("of the job's 3600 s to 3 restarts and 1 change of size\n"
                        "  32.0 s: lost b\n"
                        "  2.0 s: the hosts on offer changed\n"
                        "  50 ms, 2 times: rank 1 on b exited with code 1\n"
                        "  By step: noticing 25.0 s, stopping 2.0 s, waiting for hosts 7.0 s."));
}

}  // namespace
}  // namespace hvdrun::launcher
