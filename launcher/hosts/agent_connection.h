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

/// The launcher's end of one host: it starts the agent, has it probe, and then carries messages.
/// Destroying it makes the agent clean up and exit. Use it from the loop's thread.
class AgentConnection {
 public:
  enum class State { kConnecting, kProbing, kReady, kEnded };

  struct Callbacks {
    /// `own` is the Setup of a host that runs a copy of hvdrun, and otherwise null.
    std::function<protocol::Setup(bool local, const protocol::Setup* own)> setup;
    std::function<void()> state_changed;
    /// Everything but the HostReport.
    std::function<void(protocol::ToLauncher&)> message;
  };

  AgentConnection(EventLoop& loop, transport::Connector& connector, const discovery::Host& host,
                  Callbacks callbacks);

  [[nodiscard]] State state() const { return state_; }
  /// Why it ended, or why its last attempt to connect failed. Empty after an orderly end.
  [[nodiscard]] const transport::Failure& failure() const { return failure_; }
  [[nodiscard]] const protocol::HostReport& report() const { return report_; }
  [[nodiscard]] const std::string& transport_kind() const { return transport_kind_; }
  [[nodiscard]] bool is_local() const { return link_ && link_->is_local(); }
  [[nodiscard]] Duration connect_time() const { return connect_time_; }

  /// If it ended for lack of an answer, when the host was last known to be there.
  [[nodiscard]] std::optional<TimePoint> silent_since() const { return silent_since_; }
  /// Once ended: by this time an agent that still runs has killed its processes.
  [[nodiscard]] TimePoint processes_gone_by() const { return processes_gone_by_; }

  /// Does nothing once ended.
  void send(const protocol::ToAgent& message);
  /// Ends it now, with a failure unless that is empty.
  void end(transport::Failure failure = {});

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
  transport::Failure failure_;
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

  std::unique_ptr<transport::Request> request_;
  std::unique_ptr<transport::Link> link_;
  std::unique_ptr<protocol::Channel> channel_;
  Timer timer_;
};

}  // namespace hvdrun::launcher
