#include "runtime/bootstrap/admission.h"

#include <poll.h>

#include <variant>

#include "base/log.h"
#include "runtime/control/authentication.h"
#include "runtime/control/frames.h"
#include "runtime/control/watched_wait.h"

namespace hvdrun::runtime {
namespace {

using namespace std::chrono_literals;
using Outcome = Admission::Outcome;

// The first three messages are the same in every wire version, so that a mismatch can be reported
// with both versions.

/// The listener's first frame is this text and then a nonce.
constexpr std::string_view kChallengePrefix = "hvdrun";

/// The caller's reply, signed for the listener's nonce.
struct Claim {
  std::string version;
  std::string meeting;
  int32_t rank = 0;
  std::string host_name;
  std::string nonce;
  std::string details;
  HVDRUN_WIRE_FIELDS(version, meeting, rank, host_name, nonce, details)
};

/// The listener's reply. It is signed for the caller's nonce only if the claim was authentic, so a
/// stranger gets no MAC against which to try guesses.
struct ClaimReply {
  Outcome outcome = Outcome::kOtherMeeting;
  std::string version;
  HVDRUN_WIRE_FIELDS(outcome, version)
};

/// Sent to admitted ranks every kUpdateInterval, so that they too can name the missing ranks.
struct Missing {
  Members ranks;
  std::string description;
  HVDRUN_WIRE_FIELDS(ranks, description)
};
constexpr Duration kUpdateInterval = 1s;

using AdmissionUpdate = std::variant<std::string, Missing, Failure>;

/// How long to wait for a rank after a caller with a different default key has claimed to be it.
constexpr Duration kLongestWaitAfterOtherKey = 15s;

std::string name_of(int rank, const std::string& host_name) {
  return sformat("rank {} on {}", rank, host_name);
}

class RankAcceptor {
 public:
  RankAcceptor(const ExpectedRanks& expected, const Credentials& own, const Settings& settings)
      : expected_(expected),
        own_(own),
        wait_(settings, own.rank, "init"),
        wait_after_other_key_(std::min<Duration>(
            kLongestWaitAfterOtherKey, std::chrono::seconds(settings.peer_timeout_seconds))) {}

  std::map<int, AdmittedRank> run(const WaitLimit& wait_limit) try {
    const TimePoint start = Clock::now();
    const auto check = [&] {
      check_progress();
      return wait_limit.interrupted && wait_limit.interrupted();
    };
    const auto challenge = [this](const Fd& socket) -> FirstFrameHandler {
      const std::string nonce = make_nonce();
      send_frame(socket, std::string(kChallengePrefix) + nonce);
      return [this, nonce](Fd& caller, std::string_view frame) {
        return answer_claim(caller, wire::decode<Signed>(frame), nonce);
      };
    };
    if (accept_callers(expected_.listeners, expected_.ranks.size(), {wait_limit.deadline, check},
                       challenge)) {
      return std::move(admitted_);
    }
    const Missing late = missing();
    fail(expected_.kind_of_timeout, late.ranks,
         sformat("{} has waited {:.0f} s in init, for {}", own_name(),
                 to_seconds(Clock::now() - start), late.description));
  } catch (const FailureError& error) {
    tell_admitted(error.failure());  // They would otherwise blame this rank.
    throw;
  }

 private:
  [[nodiscard]] std::string own_name() const { return name_of(own_.rank, own_.host_name); }

  [[noreturn]] void fail(Failure::Kind kind, Members culprits, std::string text) const {
    throw FailureError({.kind = kind,
                        .culprits = std::move(culprits),
                        .witness = own_.rank,
                        .text = std::move(text)});
  }

  [[nodiscard]] Missing missing() const {
    Members ranks = expected_.ranks;
    std::erase_if(ranks, [&](int rank) { return admitted_.contains(rank); });
    return {ranks, expected_.describe(ranks)};
  }

  [[nodiscard]] std::string other_key_text(int rank) const {
    return own_.key.mismatch(own_name(), sformat("a caller that claims to be rank {}", rank));
  }

  void check_progress() {
    const TimePoint now = Clock::now();
    if (now < next_check_) return;
    next_check_ = now + 50ms;
    const Missing late = missing();
    wait_.blame(late.ranks, late.description);
    wait_.check();
    if (now >= next_update_) {
      next_update_ = now + kUpdateInterval;
      tell_admitted(late);
    }
    // An unauthenticated peer must not end a job, so a wrong key is never fatal if the user set the
    // key. With the default key, the caller is most likely a rank that failed because it lacks it.
    for (const auto& [rank, since] : had_other_key_) {
      if (own_.key.is_default && !admitted_.contains(rank) && now - since > wait_after_other_key_)
        fail(Failure::Kind::kError, {rank}, other_key_text(rank));
    }
  }

  /// Skips the ranks that have stopped reading or are gone.
  void tell_admitted(const AdmissionUpdate& update) const {
    const std::string bytes = wire::encode(update);
    for (const auto& [rank, caller] : admitted_) {
      pollfd watched{.fd = caller.socket.get(), .events = POLLOUT};
      if (::poll(&watched, 1, 0) == 1 && watched.revents == POLLOUT) try_send(caller.socket, bytes);
    }
  }

  static void try_send(const Fd& socket, std::string_view bytes) try {
    send_frame(socket, bytes, WaitLimit().at_most(1s));
  } catch (const FailureError&) {
    return;  // If the caller is a rank, its loss is reported when it is sent its answer.
  }

  /// True if it admits a rank that was missing.
  bool answer_claim(Fd& socket, const Signed& message, const std::string& nonce) {
    auto claim = wire::decode<Claim>(message.bytes);
    const auto refuse = [&](Outcome outcome) {
      try_send(socket, wire::encode(Signed{.bytes = wire::encode(ClaimReply{outcome})}));
      return false;
    };
    if (claim.meeting != own_.meeting || index_in(expected_.ranks, claim.rank) < 0)
      return refuse(Outcome::kOtherMeeting);
    if (!message.is_authentic(own_.key.bytes, "claim " + nonce)) {
      if (had_other_key_.empty()) log_line(LogLevel::kWarning, other_key_text(claim.rank));
      had_other_key_.emplace(claim.rank, Clock::now());
      return refuse(Outcome::kOtherKey);
    }
    const bool same_version = claim.version == own_.version;
    const ClaimReply claim_reply{same_version ? Outcome::kAdmitted : Outcome::kOtherVersion,
                                 own_.version};
    try_send(socket, wire::encode(Signed::make(wire::encode(claim_reply), own_.key.bytes,
                                               "verdict " + claim.nonce)));
    if (!same_version) {
      fail(Failure::Kind::kError, {claim.rank},
           version_mismatch(own_name(), own_.version, name_of(claim.rank, claim.host_name),
                            claim.version));
    }
    // A rank that was interrupted may call init again, and then takes the place that it had.
    AdmittedRank caller{std::move(socket), std::move(claim.details)};
    return admitted_.insert_or_assign(claim.rank, std::move(caller)).second;
  }

  const ExpectedRanks& expected_;
  const Credentials& own_;
  WatchedWait wait_;
  const Duration wait_after_other_key_;
  std::map<int, AdmittedRank> admitted_;
  // When a caller with a wrong key first claimed each rank.
  std::map<int, TimePoint> had_other_key_;
  TimePoint next_check_;
  TimePoint next_update_ = Clock::now() + kUpdateInterval;
};

}  // namespace

std::map<int, AdmittedRank> admit_ranks(const ExpectedRanks& expected, const Credentials& own,
                                        const Settings& settings, const WaitLimit& wait_limit) {
  return RankAcceptor(expected, own, settings).run(wait_limit);
}

void send_answer(const Fd& socket, std::string bytes, const WaitLimit& wait_limit) {
  send_frame(socket, wire::encode(AdmissionUpdate(std::move(bytes))), wait_limit);
}

Admission ask_admission(const Fd& socket, const Credentials& own, std::string details,
                        const std::string& who, const WaitLimit& for_challenge,
                        const WaitLimit& wait_limit) {
  const std::string challenge = receive_frame(socket, for_challenge);
  if (!challenge.starts_with(kChallengePrefix))
    return {Outcome::kOtherMeeting, "another program listens there"};
  const Claim claim{own.version,   own.meeting,  own.rank,
                    own.host_name, make_nonce(), std::move(details)};
  const std::string purpose = "claim " + challenge.substr(kChallengePrefix.size());
  send_frame(socket, wire::encode(Signed::make(wire::encode(claim), own.key.bytes, purpose)),
             wait_limit);

  const auto reply = wire::decode<Signed>(receive_frame(socket, wait_limit));
  const auto claim_reply = wire::decode<ClaimReply>(reply.bytes);
  const std::string own_name = name_of(own.rank, own.host_name);
  if (claim_reply.outcome == Outcome::kOtherMeeting)
    return {Outcome::kOtherMeeting, "another job listens there"};
  if (!reply.is_authentic(own.key.bytes, "verdict " + claim.nonce))
    return {Outcome::kOtherKey, own.key.mismatch(own_name, who)};
  if (claim_reply.outcome == Outcome::kAdmitted) return {Outcome::kAdmitted};
  return {Outcome::kOtherVersion,
          version_mismatch(who, claim_reply.version, own_name, own.version)};
}

std::string await_answer(const Fd& socket, int rank, int gatherer, const std::string& who,
                         const Settings& settings, const WaitLimit& wait_limit) {
  // The gatherer knows more about the cause, so it times out first. This rank warns only if the
  // gatherer is silent.
  Settings later = settings;
  if (later.stall_shutdown) *later.stall_shutdown += kWaitForCause;
  WatchedWait wait(later, rank, "init");
  wait.blame({gatherer}, who);
  TimePoint heard_at = Clock::now();
  const auto check = [&] {
    const bool is_silent = Clock::now() - heard_at > 2 * kUpdateInterval;
    if (is_silent) wait.blame({gatherer}, who);
    wait.check(is_silent);
    return wait_limit.interrupted && wait_limit.interrupted();
  };
  for (;; heard_at = Clock::now()) {
    auto update =
        wire::decode<AdmissionUpdate>(receive_frame(socket, {wait_limit.deadline, check}));
    if (auto* answer = std::get_if<std::string>(&update)) return std::move(*answer);
    if (const auto* cause = std::get_if<Failure>(&update)) throw FailureError(*cause);
    const Missing& late = std::get<Missing>(update);
    wait.blame(late.ranks, late.description);
  }
}

void blame_peer_on_error(int rank, int peer, const std::string& who,
                         const std::function<void()>& step) try {
  step();
} catch (const Error& error) {
  Failure cause = cause_of(error, rank);
  if (!cause.culprits.empty() && dynamic_cast<const FailureError*>(&error) != nullptr) throw;
  if (cause.culprits.empty()) {
    cause.culprits = {peer};
    cause.witness = rank;
  }
  cause.text = sformat("lost {} during init: {}", who, cause.text);
  throw FailureError(cause);
}

}  // namespace hvdrun::runtime
