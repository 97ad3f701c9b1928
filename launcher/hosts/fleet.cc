#include "launcher/hosts/fleet.h"

#include <algorithm>

#include "base/fd.h"
#include "base/format.h"
#include "base/text.h"
#include "launcher/spec/agent_setup.h"
#include "launcher/spec/start_failure.h"
#include "launcher/spec/wording.h"

namespace hvdrun::launcher {

using State = AgentConnection::State;

Fleet::Fleet(EventLoop& loop, const JobSpec& spec, Purpose purpose)
    : loop_(loop),
      spec_(spec),
      purpose_(purpose),
      connector_(loop, spec.transport),
      stall_(loop),
      progress_(loop) {}

void Fleet::start(const std::vector<discovery::Host>& hosts) {
  hosts_ = hosts;
  reserve_descriptors(8 * hosts.size());
  for (int agent = 0; agent < std::ssize(hosts); ++agent) {
    AgentConnection::Callbacks callbacks{.setup =
                                             [this](bool local) {
                                               protocol::Setup setup = agent_setup(spec_, local);
                                               if (purpose_ == Purpose::kSurvey) {
                                                 setup.probe_libraries = true;
                                                 setup.launcher_id.clear();
                                               }
                                               return setup;
                                             },
                                         .state_changed = [this, agent] { state_changed(agent); },
                                         .message =
                                             [this, agent](protocol::ToLauncher& message) {
                                               if (listener_.message)
                                                 listener_.message(agent, message);
                                             }};
    agents_.emplace_back(loop_, connector_, hosts[agent], std::move(callbacks));
  }
  if (hosts.empty()) return;
  starting_ = true;
  watch_for_stall();
  report_progress(std::chrono::seconds(3));
  loop_.run();
}

bool Fleet::pending(int agent) const { return agents_[agent].state() < State::kReady; }

void Fleet::state_changed(int agent) {
  if (!starting_) {
    if (listener_.ended && agents_[agent].state() == State::kEnded) listener_.ended(agent);
    return;
  }
  if (agents_[agent].state() == State::kProbing) return watch_for_stall();
  for (int each = size() - 1; each >= 0; --each) {
    if (pending(each)) return;
  }
  starting_ = false;
  stall_.cancel();
  progress_.cancel();
  loop_.stop();
}

// The time counts from the last host that connected, so that a big job needs no bigger limit.
void Fleet::watch_for_stall() {
  const Duration last_try = std::min(spec_.start_timeout, spec_.transport.connect_timeout);
  const Duration limit = std::max(spec_.start_timeout, spec_.transport.wait_for_hosts + last_try);
  stall_.after(limit, [this, limit] {
    for (AgentConnection& agent : agents_) {
      if (agent.state() != State::kConnecting) continue;
      agent.end(!agent.failure().message.empty()
                    ? agent.failure()
                    : transport::Failure{
                          transport::Cause::kTimeout,
                          sformat("timed out: no connection within {:g} s", to_seconds(limit)),
                          "Check that the host is up, or raise --start-timeout."});
    }
  });
}

void Fleet::report_progress(Duration pause) {
  progress_.after(pause, [this, pause] {
    std::vector<std::string> waiting;
    for (int agent = 0; agent < size(); ++agent) {
      if (!pending(agent)) continue;
      std::string step = agents_[agent].failure().message;
      if (step.empty()) step = agents_[agent].state() == State::kProbing ? "probing" : "connecting";
      waiting.push_back(sformat("{} ({})", hosts_[agent].name, step));
    }
    announce(sformat("waiting for {} of {}: {}", waiting.size(), count_of(size(), "host"),
                     short_list(waiting)));
    report_progress(std::min<Duration>(2 * pause, std::chrono::seconds(30)));
  });
}

void Fleet::require_all_ready() const {
  HostFacts causes;
  int failed = 0;
  for (int agent = 0; agent < size(); ++agent) {
    if (agents_[agent].state() == State::kReady) continue;
    const transport::Failure& failure = agents_[agent].failure();
    causes.add(hosts_[agent].name,
               failure.message + (failure.hint.empty() ? "" : "\n    " + failure.hint));
    ++failed;
  }
  if (failed == 0) return;
  std::string message =
      sformat("cannot reach {} of {}, so no rank was started", failed, count_of(size(), "host"));
  for (const auto& [cause, names] : causes.groups()) message += sformat("\n  {}: {}", names, cause);
  throw StartFailure(kHostFailureStatus, message);
}

void Fleet::run(Listener listener) {
  listener_ = std::move(listener);
  try {
    loop_.run();
  } catch (...) {
    listener_ = {};
    throw;
  }
  listener_ = {};
}

}  // namespace hvdrun::launcher
