#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "discovery/hostfile/host.h"
#include "launcher/protocol/channel.h"
#include "launcher/protocol/messages.h"
#include "launcher/transport/connector/connector.h"

namespace hvdrun::launcher {

/// The launcher's connection to one host. It starts the agent, has the agent probe the host, and
/// then carries messages. Destroying it makes the agent clean up and exit. Use it from the loop's
/// thread.
class AgentConnection {
 public:
  enum class State { kConnecting, kProbing, kReady, kEnded };

  struct Callbacks {
    /// Returns the Setup to send. `own` is the Setup that the host supplied if it runs a copy of
    /// hvdrun, and otherwise null.
    std::function<protocol::Setup(bool local, const protocol::Setup* own)> setup;
    std::function<void()> state_changed;
    /// Receives every message except the HostReport.
    std::function<void(protocol::ToLauncher&)> message;
  };

  AgentConnection(EventLoop& loop, transport::Connector& connector, const discovery::Host& host,
                  Callbacks callbacks);

  [[nodiscard]] State state() const { return state_; }
  /// Why the connection ended, or why the last attempt to connect failed. Empty after an orderly
  /// end.
  [[nodiscard]] const transport::ConnectFailure& failure() const { return failure_; }
  [[nodiscard]] const protocol::HostReport& report() const { return report_; }
  [[nodiscard]] const std::string& transport_kind() const { return transport_kind_; }
  [[nodiscard]] bool is_local() const { return link_ && link_->is_local(); }
  [[nodiscard]] Duration connect_time() const { return connect_time_; }

  /// If the connection ended because the host did not answer, when the host was last known to be
  /// up.
  [[nodiscard]] std::optional<TimePoint> silent_since() const { return silent_since_; }
  /// Valid once ended: the time by which an agent that is cut off will have killed its processes.
  [[nodiscard]] TimePoint processes_gone_by() const { return processes_gone_by_; }

  /// Does nothing once ended.
  void send(const protocol::ToAgent& message);
  /// Ends the connection at once. An empty `failure` means an orderly end.
  void end(transport::ConnectFailure failure = {});

 private:
  void connected(std::unique_ptr<transport::Link> link);
  void receive(std::string_view frame);
  [[nodiscard]] std::string explain(protocol::Channel::End how) const;
  void limit_probe(std::string failure);
  void note_loss();
  void enter(State state);

  EventLoop& loop_;
  Callbacks callbacks_;
  State state_ = State::kConnecting;
  transport::ConnectFailure failure_;
  protocol::HostReport report_;
  std::string transport_kind_;
  TimePoint started_ = Clock::now();
  Duration connect_time_{};
  double silence_seconds_ = 0;
  double grace_seconds_ = 0;
  double probe_seconds_ = 0;
  bool finished_ = false;
  std::optional<TimePoint> told_to_stop_at_;
  std::optional<TimePoint> silent_since_;
  TimePoint processes_gone_by_;

  std::unique_ptr<transport::ConnectAttempt> connect_attempt_;
  std::unique_ptr<transport::Link> link_;
  std::unique_ptr<protocol::Channel> channel_;
  Timer timer_;
};

}  // namespace hvdrun::launcher
