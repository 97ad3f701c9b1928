// Who may join a job: admission, the invitation, peer connections and the key agreement.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>
#include <future>

#include "base/text.h"
#include "runtime/bootstrap/admission.h"
#include "runtime/bootstrap/handshake.h"
#include "runtime/bootstrap/key_agreement.h"
#include "runtime/control/authentication.h"
#include "runtime/control/frames.h"
#include "runtime/control/watched_wait.h"
#include "runtime/network/mailbox.h"

namespace hvdrun::runtime {
namespace {

using namespace std::chrono_literals;
using Outcome = Admission::Outcome;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

Credentials credentials(int rank, std::string key = "right") {
  return {"meeting", {std::move(key), "HVDRUN_SECRET"}, rank, "host" + std::to_string(rank)};
}

/// Rank 0, which gathers `ranks` on another thread.
struct Root {
  explicit Root(Members ranks, const Settings& settings = {})
      : expected{{listener.get()},
                 std::move(ranks),
                 [](const Members& late) { return "rank " + ranks_text(late); }},
        result(std::async(std::launch::async, [this, settings] {
          return admit_ranks(expected, credentials(0), settings, WaitLimit().at_most(120s));
        })) {}

  [[nodiscard]] Fd connect() const {
    return connect_tcp("127.0.0.1", local_port(listener), WaitLimit().at_most(60s));
  }
  [[nodiscard]] Admission ask(const Credentials& own) const {
    return ask_admission(connect(), own, own.host_name, "rank 0 on host0", {}, {});
  }

  Fd listener = listen_tcp("127.0.0.1", {0});
  ExpectedRanks expected;
  std::future<std::map<int, AdmittedRank>> result;
};

TEST(Admission, CallersThatAreRefusedTakeNobodysPlace) {
  Root root({1});
  Credentials of_another_job = credentials(1);
  of_another_job.meeting = "other";
  EXPECT_EQ(root.ask(of_another_job).outcome, Outcome::kOtherMeeting);
  EXPECT_EQ(root.ask(credentials(2)).outcome, Outcome::kOtherMeeting);
  Credentials stranger = credentials(1, "wrong");
  stranger.version = "a version that would end the job";
  EXPECT_EQ(root.ask(stranger).outcome, Outcome::kOtherKey);
  send_frame(root.connect(), "rubbish");
  const Fd silent = root.connect();

  EXPECT_EQ(root.ask(credentials(1)).outcome, Outcome::kAdmitted);
  EXPECT_EQ(root.result.get().at(1).details, "host1");
}

TEST(Admission, NeitherSideAcceptsARecordingOfTheOther) {
  Root root({1, 2});
  const auto start_caller = [](const Fd& socket) {
    return std::async(std::launch::async, [&socket] {
      return ask_admission(socket, credentials(1), "", "rank 0", {}, {}).outcome;
    });
  };
  const auto [near, far] = make_socket_pair();
  const Fd relayed = root.connect();
  auto first = start_caller(far);
  const std::string challenge = receive_frame(relayed, {});
  send_frame(near, challenge);
  const std::string claim = receive_frame(near, {});
  send_frame(relayed, claim);
  const std::string claim_reply = receive_frame(relayed, {});
  send_frame(near, claim_reply);
  EXPECT_EQ(first.get(), Outcome::kAdmitted);
  EXPECT_FALSE(contains(challenge + claim + claim_reply, "right"));

  auto second = start_caller(far);
  send_frame(near, challenge);
  receive_frame(near, {});
  send_frame(near, claim_reply);
  EXPECT_EQ(second.get(), Outcome::kOtherKey);

  const Fd replayed = root.connect();
  receive_frame(replayed, {});
  send_frame(replayed, claim);
  EXPECT_EQ(wire::decode<Signed>(receive_frame(replayed, {})).mac, "");
  EXPECT_EQ(root.ask(credentials(2)).outcome, Outcome::kAdmitted);
}

TEST(Admission, RanksOfDifferentVersionsBothNameBoth) {
  Root root({1});
  Credentials newer = credentials(1);
  newer.version = "9.0 (wire protocol 9)";
  const auto names_both = AllOf(HasSubstr("rank 0 on host0 runs hvdrun " + own_version()),
                                HasSubstr("rank 1 on host1 runs 9.0 (wire protocol 9)"));
  EXPECT_THAT(root.ask(newer).refusal, names_both);
  const auto result = root.result.share();
  EXPECT_THAT([&] { result.get(); }, ThrowsMessage<Error>(names_both));
}

Failure failure_of(const std::function<void()>& step) try {
  step();
  return {};
} catch (const FailureError& error) {
  return error.failure();
}

TEST(Admission, AtTheStallLimitAllBlameTheRankThatIsMissing) {
  Root root({1, 2}, {.stall_shutdown = 1s, .host_name = "host0"});
  const Fd socket = root.connect();
  ASSERT_EQ(ask_admission(socket, credentials(1), "", "", {}, {}).outcome, Outcome::kAdmitted);
  for (const Failure& failure : {failure_of([&] { await_answer(socket, 1, 0, "rank 0", {}, {}); }),
                                 failure_of([&] { root.result.get(); })}) {
    EXPECT_EQ(failure.culprits, Members{2});
    EXPECT_THAT(failure.text, AllOf(HasSubstr("rank 0 on host0 has"), HasSubstr("for rank 2")));
  }
}

TEST(Admission, AnAdmittedRankShowsWhoIsMissing) {
  Root root({1, 2});
  const Fd socket = root.connect();
  ASSERT_EQ(ask_admission(socket, credentials(1), "", "", {}, {}).outcome, Outcome::kAdmitted);
  const WaitLimit until_shown{Clock::now() + 60s,
                              [] { return WatchedWait::current()->text == "init, for rank 2"; }};
  EXPECT_THROW(await_answer(socket, 1, 0, "rank 0", {}, until_shown), Interrupted);
  EXPECT_EQ(root.ask(credentials(2)).outcome, Outcome::kAdmitted);
}

struct FixedBootstrap : Bootstrap {
  std::string meet(const std::string& invitation, const WaitLimit& /*wait_limit*/) override {
    if (!invitation.empty()) bytes = invitation;
    return bytes;
  }
  std::string bytes;
};

TEST(Handshake, AnInvitationOfAnotherVersionIsNotReadAnyFurther) {
  FixedBootstrap bootstrap;
  bootstrap.bytes = wire::encode(std::string("9.0 (wire protocol 9)")) + "a new layout";
  EXPECT_THAT(
      [&] { connect_ranks(bootstrap, 1, 2, {}, {}); },
      ThrowsMessage<Error>(AllOf(HasSubstr("9.0 (wire protocol 9)"), HasSubstr(own_version()))));
}

TEST(Handshake, RankZeroGivesUpAtTheStallLimitAndItsInvitationTakesTheKey) {
  FixedBootstrap bootstrap;
  const Settings settings{.stall_shutdown = 0s, .address = "127.0.0.1"};
  const auto connect = [&](int rank, const char* key) {
    connect_ranks(bootstrap, rank, 2, settings, {}, {.key = {key, "HVDRUN_SECRET"}});
  };
  EXPECT_THAT(failure_of([&] { connect(0, "right"); }).text, HasSubstr("rank 1 to connect"));
  EXPECT_THAT([&] { connect(1, "wrong"); },
              ThrowsMessage<Error>(HasSubstr("rank 0 does not know the secret")));
}

PeerOptions peer_options(int rank, std::string secret) {
  return {.rank = rank,
          .address = "127.0.0.1",
          .secret = std::move(secret),
          .timeout = 60s,
          .roster = {{"host0", "host1"}, {0, 1}}};
}

TEST(ConnectPeers, OnlyACallerWithTheSecretIsTakenForThePeer) {
  Mailbox second_mail([](const RelayedMessage&) {});
  Mailbox first_mail([&](const RelayedMessage& mail) {
    for (int copy = 0; copy < 2; ++copy) second_mail.deliver({0, mail.bytes});
  });
  auto first = std::async(std::launch::async, [&] {
    return connect_peers({1}, peer_options(0, "right"), first_mail, nullptr);
  });
  const auto stranger = connect_peers({0}, peer_options(1, "wrong"), second_mail, nullptr);
  EXPECT_THROW(receive_frame(stranger.at(0).socket, {}), FailureError);
  const auto second = connect_peers({0}, peer_options(1, "right"), second_mail, nullptr);
  send_frame(second.at(0).socket, "tensor");
  EXPECT_EQ(receive_frame(first.get().at(1).socket, {}), "tensor");
}

TEST(ConnectPeers, TheStallLimitEndsTheWaitForEitherSide) {
  for (const int rank : {0, 1}) {
    const int peer = 1 - rank;
    Mailbox mail([](const RelayedMessage&) {});
    PeerOptions options = peer_options(rank, "right");
    options.settings.stall_shutdown = 0s;
    const Failure failure = failure_of([&] { connect_peers({peer}, options, mail, nullptr); });
    EXPECT_EQ(failure.culprits, Members{peer});
    EXPECT_THAT(failure.text, HasSubstr(sformat("in a connect, for rank {0} on host{0}", peer)));
  }
}

TEST(KeyAgreement, AllRanksGetOneKeyThatNoMessageHolds) {
  constexpr int kSize = 6;
  std::deque<Mailbox> boxes;
  std::mutex mutex;
  std::string transcript;
  for (int rank = 0; rank < kSize; ++rank) {
    boxes.emplace_back([&, rank](RelayedMessage mail) {
      const std::lock_guard lock(mutex);
      transcript += mail.bytes;
      boxes[mail.peer].deliver({rank, std::move(mail.bytes)});
    });
  }
  std::vector<std::shared_future<std::string>> keys(kSize);
  for (int rank = 0; rank < kSize; ++rank) {
    keys[rank] = std::async(std::launch::async, [&, rank] {
      return agree_on_key(rank, kSize, [&](int peer, const std::string& bytes) {
        boxes[rank].post(peer, bytes);
        return boxes[rank].collect(peer);
      });
    });
  }
  for (const auto& key : keys) EXPECT_EQ(key.get(), keys[0].get());
  EXPECT_FALSE(contains(transcript, keys[0].get()));
  EXPECT_NE(agree_on_key(0, 1, nullptr), keys[0].get());
}

TEST(KeyAgreement, APublicKeyThatWouldFixTheResultIsRefused) {
  const auto zeros = [](int /*peer*/, const std::string& bytes) {
    return std::string(bytes.size(), '\0');
  };
  EXPECT_THROW(agree_on_key(0, 2, zeros), Error);
}

}  // namespace
}  // namespace hvdrun::runtime
