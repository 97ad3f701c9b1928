#include "launcher/join/follower.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "base/format.h"
#include "launcher/join/leader_call.h"
#include "launcher/protocol/agent_process.h"
#include "launcher/protocol/channel.h"
#include "launcher/protocol/signal_name.h"
#include "launcher/spec/start_failure.h"
#include "launcher/spec/wording.h"
#include "launcher/transport/local/local.h"

namespace hvdrun::launcher {
namespace {

using namespace std::chrono_literals;

constexpr Duration kRetryPause = 100ms;
constexpr Duration kLongestRetryPause = 2s;
// While an agent runs, the agent detects a lost leader, since it knows if the job is suspended.
constexpr Duration kNeverSilent = 24h * 365;
// After a signal has ended this node's ranks, how long the leader has to say how the job ended.
constexpr Duration kWaitForStatus = 2s;

/// Joins the leader, and starts an agent on this host whenever the leader asks for one.
class Follower {
 public:
  Follower(const JobSpec& spec, std::vector<int> signals)
      : spec_(spec),
        options_(*spec.join),
        secret_(contract::UserSecret::read()),
        hello_(own_hello(spec)),
        leader_(sformat("the leading hvdrun at {}, port {}", options_.host, options_.port)),
        signals_(loop_, with_sigchld(std::move(signals)),
                 [this](int signal) { on_signal(signal); }) {}

  std::variant<net::Listener, Outcome> run() {
    deadline_.after(options_.timeout, [this] {
      end({kHostFailureStatus,
           sformat("cannot reach {} within {:g} s: {}\n  See what hvdrun printed there. "
                   "--start-timeout sets how long to wait.",
                   leader_, to_seconds(options_.timeout), obstacle_)});
    });
    report_waiting(5s);
    call_leader(kRetryPause);
    loop_.run();
    if (listener_) return std::move(*listener_);
    return *outcome_;
  }

 private:
  static std::vector<int> with_sigchld(std::vector<int> signals) {
    signals.push_back(SIGCHLD);
    return signals;
  }

  void report_waiting(Duration pause) {
    progress_.after(pause, [this, pause] {
      announce(sformat("{} is waiting for {}: {}", hello_.name, leader_, obstacle_));
      report_waiting(std::min<Duration>(2 * pause, 60s));
    });
  }

  void call_leader(Duration pause) {
    call_.emplace(loop_, spec_, tls_key(spec_, secret_),
                  LeaderCall::Callbacks{
                      .resolved = [this](const auto& endpoints) { return !take_lead(endpoints); },
                      .connected = [this](Connection connection) { join(std::move(connection)); },
                      .failed =
                          [this, pause](const transport::ConnectFailure& failure) {
                            if (failure.cause == transport::Cause::kKeyRejected) return wrong_key();
                            obstacle_ = failure.message;
                            const Duration next = std::min(2 * pause, kLongestRetryPause);
                            retry_.after(pause, [this, next] { call_leader(next); });
                          }});
  }

  /// Without node ranks, the first copy to open the port on the named host becomes the leader.
  bool take_lead(const std::vector<net::Endpoint>& endpoints) {
    const auto is_own = [](const auto& endpoint) {
      return transport::is_this_machine(endpoint.text);
    };
    if (options_.node_rank ||
        !(transport::is_this_machine(options_.host) || std::ranges::any_of(endpoints, is_own))) {
      return false;
    }
    listener_ = net::try_listen("", options_.port, options_.port);
    if (listener_) loop_.stop();
    return listener_.has_value();
  }

  void wrong_key() {
    end({kBadInputStatus,
         sformat("{} does not have the secret that {} has in {}{}\n  {}", leader_, hello_.name,
                 secret_.source,
                 secret_.is_default ? ", as happens where hosts do not share that folder"
                                    : ", or it leads another job",
                 contract::kHowToGiveASecret)});
  }

  void join(Connection connection) {
    deadline_.cancel();
    progress_.cancel();
    control_ = std::move(connection);
    const int stream = control_.stream.get();
    channel_.emplace(
        loop_, stream, stream,
        protocol::Channel::Callbacks{[this](std::string_view frame) {
                                       std::visit([this](const auto& message) { handle(message); },
                                                  wire::decode<ToFollower>(frame));
                                     },
                                     [this](protocol::Channel::End how) { lose_leader(how); }});
    channel_->send(encode_greeting(hello_));
    channel_->expect_heartbeats(spec_.host_timeout);
    if (!options_.started_by_srun) {
      announce(sformat("joined {}, which shows the job's output", leader_));
    }
  }

  void lose_leader(protocol::Channel::End how) {
    end({kHostFailureStatus,
         sformat("{} lost {}: {}", hello_.name, leader_,
                 how == protocol::Channel::End::kSilent ? "it has gone silent"
                                                        : "the connection closed")});
  }

  void handle(const Dismissal& dismissal) {
    const bool seen = dismissal.reported && options_.started_by_srun;
    end({dismissal.status, seen ? "" : dismissal.report});
  }

  void handle(const AgentTicket& ticket) {
    if (stop_signal_ != 0) return;
    call_.emplace(
        loop_, spec_, tls_key(spec_, secret_),
        LeaderCall::Callbacks{
            .connected = [this, ticket](Connection got) { start_agent(ticket, std::move(got)); },
            .failed =
                [this](const transport::ConnectFailure& failure) {
                  announce(sformat("{} cannot connect its agent to {}: {}", hello_.name, leader_,
                                   failure.message));
                }});
  }

  void start_agent(const AgentTicket& ticket, Connection connection) {
    wire::FrameWriter greeting;
    greeting.add(encode_greeting(ticket));
    write_all(connection.stream.get(), greeting.unsent());
    const pid_t agent =
        protocol::start_on_stream(transport::default_agent_path(), std::move(connection.stream));
    agents_[agent] = std::move(connection.tunnel);
    channel_->expect_heartbeats(kNeverSilent);
  }

  void on_signal(int signal) {
    if (signal == SIGCHLD) return reap();
    if (signal == SIGTSTP) {
      std::raise(SIGSTOP);
      return;
    }
    const bool is_warning = signal == SIGUSR1 || signal == SIGUSR2;
    for (const auto& [agent, tunnel] : agents_) {
      if (is_warning || signal == SIGTERM) {
        protocol::relay_signal(agent, signal);
      } else {
        ::kill(agent, SIGINT);
      }
    }
    if (is_warning) return;
    stop_signal_ = signal;
    leave_if_stopped();
  }

  void reap() {
    for (auto agent = agents_.begin(); agent != agents_.end();) {
      if (::waitpid(agent->first, nullptr, WNOHANG) == 0) {
        ++agent;
      } else {
        // The agent's last messages may still be in the tunnel.
        last_tunnel_ = std::move(agent->second);
        agent = agents_.erase(agent);
      }
    }
    if (!agents_.empty()) return;
    if (outcome_) return loop_.stop();
    if (channel_) channel_->expect_heartbeats(spec_.host_timeout);
    leave_if_stopped();
  }

  /// srun may end all tasks when one exits, so under srun a follower stays while other nodes save.
  void leave_if_stopped() {
    if (stop_signal_ == 0 || !agents_.empty() || (channel_ && options_.started_by_srun)) return;
    deadline_.after(last_tunnel_ ? kWaitForStatus : Duration(), [this] {
      end({128 + stop_signal_, "stopped by " + protocol::signal_name(stop_signal_)});
    });
  }

  /// An agent that still runs stops its ranks by itself once the leader is gone.
  void end(Outcome outcome) {
    if (!outcome_) outcome_ = std::move(outcome);
    if (agents_.empty()) loop_.stop();
  }

  const JobSpec& spec_;
  const JoinOptions& options_;
  const contract::UserSecret secret_;
  const Hello hello_;
  const std::string leader_;  ///< For messages.
  EventLoop loop_;
  SignalWatcher signals_;
  Timer deadline_{loop_};
  Timer progress_{loop_};
  Timer retry_{loop_};

  std::optional<LeaderCall> call_;
  std::string obstacle_ = "no answer yet";
  Connection control_;
  std::optional<protocol::Channel> channel_;
  std::map<pid_t, std::unique_ptr<transport::TlsTunnel>> agents_;
  std::unique_ptr<transport::TlsTunnel> last_tunnel_;
  int stop_signal_ = 0;

  std::optional<net::Listener> listener_;
  std::optional<Outcome> outcome_;
};

}  // namespace

std::variant<net::Listener, Outcome> lead_or_follow(const JobSpec& spec,
                                                    const std::vector<int>& signals) {
  const JoinOptions& options = *spec.join;
  if (options.node_rank != 0) return Follower(spec, signals).run();
  auto listener = net::try_listen("", options.port, options.port);
  if (listener) return std::move(*listener);
  throw InputError(
      sformat("cannot listen for the other nodes on port {}: {}\n  Choose another with "
              "--rdzv-endpoint {}:PORT.",
              options.port, errno_text(), options.host));
}

}  // namespace hvdrun::launcher
