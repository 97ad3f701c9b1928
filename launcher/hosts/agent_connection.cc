#include "launcher/hosts/agent_connection.h"

#include <algorithm>

#include "base/format.h"
#include "base/text.h"

namespace hvdrun::launcher {
namespace {

using protocol::Channel;

// Added to the probe's own deadline, at which the agent reports a hung driver as a mere warning.
constexpr auto kProbeMargin = std::chrono::seconds(10);
// The stream ends when the agent has exited, which is worth a short wait.
constexpr auto kExitWaitLimit = std::chrono::seconds(1);
constexpr auto kTimeToKill = std::chrono::milliseconds(250);

constexpr char kProbeStands[] = "its probe did not finish";
constexpr char kSyncStands[] = "--sync, or the probe after it, made no progress";

}  // namespace

AgentConnection::AgentConnection(EventLoop& loop, transport::Connector& connector,
                                 const discovery::Host& host, Callbacks callbacks)
    : loop_(loop), callbacks_(std::move(callbacks)), timer_(loop) {
  connect_attempt_ = connector.connect(
      {.host = host.name, .user = host.user.value_or(""), .port = host.port.value_or(0)},
      {.connected = [this](std::unique_ptr<transport::Link> link) { connected(std::move(link)); },
       .failed = [this](const transport::ConnectFailure& failure) { end(failure); },
       .retrying = [this](const transport::ConnectFailure& failure) { failure_ = failure; }});
}

void AgentConnection::connected(std::unique_ptr<transport::Link> link) {
  link_ = std::move(link);
  failure_ = {};
  transport_kind_ = link_->kind();
  connect_time_ = Clock::now() - started_;
  channel_ = std::make_unique<Channel>(
      loop_, link_->fd(), link_->fd(),
      Channel::Callbacks{.frame = [this](std::string_view frame) { receive(frame); },
                         .ended =
                             [this](Channel::End how) {
                               if (how == Channel::End::kSilent) {
                                 link_->abort();
                                 silent_since_ = Clock::now() - from_seconds(silence_seconds_);
                               }
                               told_to_stop_at_.reset();
                               end({.message = explain(how)});
                             }});

  protocol::Setup setup = callbacks_.setup(link_->is_local(), link_->own_setup());
  silence_seconds_ = setup.silence_seconds;
  grace_seconds_ = setup.grace_seconds;
  probe_seconds_ = setup.probe_seconds;
  limit_probe(setup.syncs ? kSyncStands : kProbeStands);
  send(std::move(setup));
  channel_->expect_heartbeats(from_seconds(silence_seconds_));
  enter(State::kProbing);
}

void AgentConnection::limit_probe(std::string failure) {
  timer_.after(from_seconds(probe_seconds_) + kProbeMargin, [this, failure = std::move(failure)] {
    end({.cause = transport::Cause::kTimeout,
         .message = failure,
         .hint = "Look for a hung file system or driver there, or raise --start-timeout."});
  });
}

void AgentConnection::receive(std::string_view frame) {
  auto message = wire::decode<protocol::ToLauncher>(frame);
  if (auto* report = std::get_if<protocol::HostReport>(&message)) {
    report_ = std::move(*report);
    // Each copy of hvdrun is a host of its own, even where several run on one machine.
    if (link_->own_setup()) report_.identity.clear();
    timer_.cancel();
    return enter(State::kReady);
  }
  // Each frame restarts the timeout, so a sync may take any time while it makes progress.
  if (state_ == State::kProbing && std::holds_alternative<protocol::SyncFrame>(message)) {
    limit_probe(kSyncStands);
  }
  if (const auto* read = std::get_if<protocol::ScriptsRead>(&message)) {
    report_.scripts = read->scripts;
  }
  if (auto* fault = std::get_if<protocol::Fault>(&message)) {
    failure_.message = fault->message;
    if (state_ == State::kProbing) return end(failure_);
  }
  if (const auto* cleared = std::get_if<protocol::Cleared>(&message)) {
    report_.free_ports = cleared->free_ports;
    told_to_stop_at_.reset();
  }
  if (std::holds_alternative<protocol::Finished>(message)) {
    finished_ = true;
    timer_.after(kExitWaitLimit, [this] { end(failure_); });
  }
  callbacks_.message(message);
}

std::string AgentConnection::explain(Channel::End how) const {
  if (finished_ || !failure_.message.empty()) return failure_.message;
  if (how == Channel::End::kSilent) {
    return sformat("it has been silent for {:g} s", silence_seconds_);
  }
  if (how == Channel::End::kGarbled) return "what it sent is not from an agent of this version";
  // The last line of stderr comes from the agent, its keeper or the transport program.
  const std::string said = last_line(link_->diagnostics());
  return said.empty() ? "the connection closed" : sformat("the connection closed: {}", said);
}

void AgentConnection::send(const protocol::ToAgent& message) {
  if (!channel_) return;
  if (std::holds_alternative<protocol::Stop>(message) && !told_to_stop_at_) {
    told_to_stop_at_ = Clock::now();
  }
  if (std::holds_alternative<protocol::Dial>(message)) {
    // Batch these messages, since an address trial sends many to each host.
    return channel_->send_within(wire::encode(message), {});
  }
  channel_->send(wire::encode(message));
}

void AgentConnection::end(transport::ConnectFailure failure) {
  if (state_ == State::kEnded) return;
  failure_ = std::move(failure);
  if (link_ && !link_->is_local() && !finished_) note_loss();
  timer_.cancel();
  channel_.reset();
  link_.reset();
  connect_attempt_.reset();
  enter(State::kEnded);
}

// An agent notices a closed connection at once, and silence up to two heartbeats later than we do.
void AgentConnection::note_loss() {
  if (!silent_since_) silent_since_ = told_to_stop_at_;
  const Duration limit = from_seconds(silence_seconds_);
  const TimePoint noticed = silent_since_
                                ? *silent_since_ + limit + 2 * Channel::heartbeat_interval(limit)
                                : Clock::now();
  processes_gone_by_ = noticed + from_seconds(grace_seconds_) + kTimeToKill;
}

void AgentConnection::enter(State state) {
  state_ = state;
  callbacks_.state_changed();
}

}  // namespace hvdrun::launcher
