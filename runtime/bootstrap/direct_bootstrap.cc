#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <thread>

#include "base/crypto.h"
#include "base/text.h"
#include "runtime/bootstrap/admission.h"
#include "runtime/bootstrap/bootstrap.h"
#include "runtime/control/watched_wait.h"

namespace hvdrun::runtime {
namespace {

using namespace std::chrono_literals;
using Outcome = Admission::Outcome;

/// The ports to try, since torchrun holds MASTER_PORT. They lie below the kernel's ephemeral range.
std::vector<int> ports_for(const std::string& tag) {
  uint32_t hash = 0;
  for (const char c : tag) hash = hash * 31 + static_cast<unsigned char>(c);
  std::vector<int> ports(4);
  std::iota(ports.begin(), ports.end(), 20000 + static_cast<int>(hash % 9000));
  return ports;
}

class DirectBootstrap : public Bootstrap {
 public:
  DirectBootstrap(DirectMeeting meeting, const Access& access, Settings settings)
      : meeting_(std::move(meeting)),
        one_host_(access.one_host),
        settings_(std::move(settings)),
        own_{meeting_.tag, access.key, meeting_.rank, settings_.host_name},
        root_("rank 0 on " + (one_host_ ? settings_.host_name : meeting_.host)),
        ports_(meeting_.port != 0 || one_host_ ? std::vector{meeting_.port}
                                               : ports_for(meeting_.tag)) {}

  std::string meet(const std::string& invitation, const WaitLimit& wait_limit) override {
    if (meeting_.rank == 0) {
      invite(invitation, wait_limit);
      return invitation;
    }
    const Fd socket = connect_to_root(wait_limit);
    std::string answer;
    blame_peer_on_error(meeting_.rank, 0, root_, [&] {
      answer = await_answer(socket, meeting_.rank, 0, root_, settings_, wait_limit);
    });
    return answer;
  }

 private:
  [[nodiscard]] std::string socket_name() const {
    const std::string digest = crypto::sha256(sformat("{}/{}", meeting_.tag, meeting_.port));
    return sformat("hvdrun-meeting/{}/{}", ::geteuid(), to_hex(digest.substr(0, 16)));
  }

  [[nodiscard]] Fd listen() const try {
    return one_host_ ? listen_unix(socket_name()) : listen_tcp("", ports_);
  } catch (const Error& error) {
    throw Error(
        sformat("{} cannot open its meeting: {}\n  If another job holds it, give this one "
                "another MASTER_PORT or HVDRUN_MASTER_PORT.",
                root_, error.what()));
  }

  void invite(const std::string& invitation, const WaitLimit& wait_limit) const {
    const Fd listener = listen();
    const std::string where =
        one_host_ ? "on this host" : sformat("to connect to port {}", local_port(listener));
    ExpectedRanks expected{.listeners = {listener.get()},
                           .ranks = Members(meeting_.size - 1),
                           .describe = [&](const Members& ranks) {
                             return sformat("rank{} {} {}", ranks.size() == 1 ? "" : "s",
                                            ranks_text(ranks), where);
                           }};
    std::iota(expected.ranks.begin(), expected.ranks.end(), 1);
    for (const auto& entry : admit_ranks(expected, own_, settings_, wait_limit)) {
      blame_peer_on_error(0, entry.first, sformat("rank {}", entry.first),
                          [&] { send_answer(entry.second.socket, invitation, wait_limit); });
    }
  }

  /// Rank 0 may come to init at any time, so this tries until it is admitted or refused.
  [[nodiscard]] Fd connect_to_root(const WaitLimit& unwatched) const {
    WatchedWait wait(settings_, meeting_.rank, "init");
    wait.blame({0}, root_);
    const WaitLimit wait_limit = wait.during(unwatched);
    for (Duration pause = 1ms;; pause = std::min<Duration>(2 * pause, 100ms)) {
      std::optional<std::string> refusal;
      for (const int port : ports_) {
        Fd socket;
        Admission admission = try_port(port, socket, wait_limit);
        if (admission.outcome == Outcome::kAdmitted) return socket;
        if (admission.outcome != Outcome::kOtherMeeting) refusal = admission.refusal;
        if (port == ports_.front() && !one_host_)
          wait.blame({0}, sformat("{}, port {} ({})", root_, port, admission.refusal));
      }
      if (refusal) throw Error(*refusal);
      if (!wait_limit.lasts()) throw Error(sformat("{} did not come to init", root_));
      std::this_thread::sleep_for(pause);
    }
  }

  /// An unreachable port is treated like a port that belongs to another meeting.
  Admission try_port(int port, Fd& socket, const WaitLimit& wait_limit) const try {
    socket = one_host_ ? connect_unix(socket_name())
                       : connect_tcp(meeting_.host, port, wait_limit.at_most(5s));
    if (!one_host_) end_when_silent(socket, settings_.peer_timeout_seconds);
    // When scanning ports, limit the wait: another program's listener may never answer. A single
    // given port is assumed to be ours.
    return ask_admission(socket, own_, "", root_,
                         ports_.size() > 1 ? wait_limit.at_most(5s) : wait_limit, wait_limit);
  } catch (const Error& error) {
    static_cast<void>(wait_limit.lasts());  // This throws again if the stall limit was the cause.
    return {Outcome::kOtherMeeting, error.what()};
  }

  const DirectMeeting meeting_;
  const bool one_host_;
  const Settings settings_;
  const Credentials own_;
  const std::string root_;
  const std::vector<int> ports_;
};

}  // namespace

std::unique_ptr<Bootstrap> make_direct_bootstrap(DirectMeeting meeting, const Access& access,
                                                 const Settings& settings) {
  return std::make_unique<DirectBootstrap>(std::move(meeting), access, settings);
}

}  // namespace hvdrun::runtime
