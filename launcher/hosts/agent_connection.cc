#include "launcher/hosts/agent_connection.h"

#include "base/format.h"
#include "base/text.h"

namespace hvdrun::launcher {
namespace {

using protocol::Channel;

// Beyond the probe's own deadline, at which a hung driver is merely a warning.
constexpr auto kProbeMargin = std::chrono::seconds(10);
// The stream ends when the agent has exited, which is worth a short wait.
constexpr auto kExitPatience = std::chrono::seconds(1);

}  // namespace

AgentConnection::AgentConnection(EventLoop& loop, transport::Connector& connector,
                                 const discovery::Host& host, Callbacks callbacks)
    : loop_(loop), callbacks_(std::move(callbacks)), timer_(loop) {
  request_ = connector.connect(
      {.host = host.name, .user = host.user.value_or(""), .port = host.port.value_or(0)},
      {.connected = [this](std::unique_ptr<transport::Link> link) { connected(std::move(link)); },
       .failed = [this](const transport::Failure& failure) { end(failure); },
       .retrying = [this](const transport::Failure& failure) { failure_ = failure; }});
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
                               if (how == Channel::End::kSilent) link_->abort();
                               end({.message = explain(how)});
                             }});

  protocol::Setup setup =
      link_->own_setup() ? *link_->own_setup() : callbacks_.setup(link_->is_local());
  silence_seconds_ = setup.silence_seconds;
  timer_.after(from_seconds(setup.probe_seconds) + kProbeMargin, [this] {
    end({.cause = transport::Cause::kTimeout,
         .message = "its probe did not finish",
         .hint = "Look for a hung file system or driver there, or raise --start-timeout."});
  });
  send(std::move(setup));
  channel_->expect_heartbeats(from_seconds(silence_seconds_));
  enter(State::kProbing);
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
  if (auto* fault = std::get_if<protocol::Fault>(&message)) {
    failure_.message = fault->message;
    if (state_ == State::kProbing) return end(failure_);
  }
  if (std::holds_alternative<protocol::Finished>(message)) {
    finished_ = true;
    timer_.after(kExitPatience, [this] { end(failure_); });
  }
  callbacks_.message(message);
}

std::string AgentConnection::explain(Channel::End how) const {
  if (finished_ || !failure_.message.empty()) return failure_.message;
  if (how == Channel::End::kSilent) {
    return sformat("it has been silent for {:g} s", silence_seconds_);
  }
  if (how == Channel::End::kGarbled) return "what it sent is not from an agent of this version";
  // The last words are those of the agent, its keeper or the program that carries the stream.
  const std::string said = last_line(link_->diagnostics());
  return said.empty() ? "the connection closed" : sformat("the connection closed: {}", said);
}

void AgentConnection::send(const protocol::ToAgent& message) {
  if (channel_) channel_->send(wire::encode(message));
}

void AgentConnection::end(transport::Failure failure) {
  if (state_ == State::kEnded) return;
  failure_ = std::move(failure);
  timer_.cancel();
  channel_.reset();
  link_.reset();
  request_.reset();
  enter(State::kEnded);
}

void AgentConnection::enter(State state) {
  state_ = state;
  callbacks_.state_changed();
}

}  // namespace hvdrun::launcher
