#include "launcher/hosts/address_trial.h"

#include <algorithm>
#include <utility>

namespace hvdrun::launcher {
namespace {

using namespace std::chrono_literals;

// How long to wait for a preferred address once a less preferred one has answered.
constexpr Duration kWaitLimit = 500ms;

}  // namespace

AddressTrial::AddressTrial(EventLoop& loop, std::vector<Participant> participants,
                           AddressChoice choice, int first_call, Duration limit, Send send,
                           EventLoop::Callback ended)
    : participants_(std::move(participants)),
      choice_(std::move(choice)),
      first_call_(first_call),
      limit_(limit),
      send_(std::move(send)),
      ended_(std::move(ended)),
      not_listening_(std::ranges::count(participants_, 0, &Participant::port)),
      wait_timer_(loop),
      decision_timer_(loop),
      limit_timer_(loop) {
  for (int host = 0; host < std::ssize(participants_); ++host)
    position_of_[participants_[host].agent] = host;
  limit_timer_.after(limit_, ended_);
  if (not_listening_ == 0) call_all();
}

void AddressTrial::listening(int agent, uint16_t port) {
  if (!position_of_.contains(agent)) return;
  participants_[position_of_[agent]].port = port;
  if (--not_listening_ == 0) call_all();
}

void AddressTrial::call_all() {
  for (int host = 0; host < std::ssize(participants_); ++host) {
    if (participants_[host].port == 0) {
      // The host's ranks use all its ports, so only its outgoing connections are tested.
      for (int index = 0; index < std::ssize(choice_.candidates(host)); ++index) {
        for (const int caller : choice_.callers(host)) choice_.record(caller, host, index, "");
      }
      continue;
    }
    int index = 0;
    for (const device_probe::Interface& candidate : choice_.candidates(host)) {
      const protocol::Dial call{first_call_ + host, index++, candidate.address,
                                participants_[host].port, participants_[host].token};
      for (const int caller : choice_.callers(host)) send_(participants_[caller].agent, call);
    }
  }
  wait_timer_.after(kWaitLimit, [this] {
    wait_limit_ = AddressChoice::WaitLimit::kSettle;
    decide();
  });
}

void AddressTrial::answered(int agent, const protocol::Dialed& answer) {
  const int host = answer.host - first_call_;
  if (lost_ || host < 0 || host >= std::ssize(participants_)) return;
  choice_.record(position_of_.at(agent), host, answer.candidate, answer.error);
  if (answer.error.empty()) limit_timer_.after(limit_, ended_);
  // Deciding looks at every host, so it is done once for a burst of answers.
  if (!std::exchange(decision_due_, true)) decision_timer_.after(1ms, [this] { decide(); });
}

void AddressTrial::decide() {
  decision_due_ = false;
  if (choice_.all_answered() || choice_.choice(wait_limit_)) limit_timer_.after({}, ended_);
}

void AddressTrial::lose(int agent) {
  if (lost_ || !position_of_.contains(agent)) return;
  lost_ = agent;
  limit_timer_.after({}, ended_);
}

std::optional<int> AddressTrial::lost_agent() const {
  const auto mute = std::ranges::find(participants_, 0, &Participant::port);
  return lost_ || not_listening_ == 0 || mute == participants_.end() ? lost_ : mute->agent;
}

std::vector<std::string> AddressTrial::describe_blocked() const {
  std::vector<int> ports(participants_.size());
  std::ranges::transform(participants_, ports.begin(), &Participant::port);
  return choice_.describe_blocked(ports);
}

}  // namespace hvdrun::launcher
