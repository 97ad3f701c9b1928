#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "launcher/hosts/address_trial.h"
#include "launcher/hosts/agent_connection.h"
#include "launcher/spec/job_spec.h"

namespace hvdrun::launcher {

class HostSync;

/// Owns the agents of a job of any kind: connects to hosts, has them probed, tries their addresses
/// and stops them. Agents are numbered from 0, and a number is never reused. Each stage of the job
/// passes its own Listener to run(), and gets the events of the agents that are not idle. Use it
/// from the loop's thread.
class HostPool {
 public:
  /// Any callback may be empty.
  struct Listener {
    std::function<void(int agent)> probed;
    /// The host has become unusable. May be called twice for an agent, but never after release().
    /// The failure is empty if the agent exited normally.
    std::function<void(int agent, const transport::ConnectFailure&)> failed;
    std::function<void(int agent, protocol::ToLauncher&)> message;
    /// No process is left on the host: the agent has exited, or was told to stay and is idle.
    std::function<void(int agent)> ended;
  };

  struct Agent {
    explicit Agent(EventLoop& loop) : timer(loop) {}

    discovery::Host listed;
    std::string name;  ///< The host's name in the job; initially the listed name.
    std::unique_ptr<AgentConnection> connection;
    std::shared_ptr<HostSync> sync;  ///< Set under --sync, while it is connected.
    std::optional<uint16_t> port;    ///< For address trials: 0 while it is being opened.
    bool expects_trial = false;      ///< `port` may be opened before the probe ends.
    bool released = false;
    bool idle = false;       ///< See set_idle().
    bool stays = false;      ///< Its last Stop told it to stay.
    bool preempted = false;  ///< It got SIGTERM.
    Timer timer;
  };

  /// A survey also probes for libraries, which would delay a job's start too much.
  enum class Purpose { kJob, kSurvey };

  /// Throws InputError for network or transport options that cannot work.
  HostPool(EventLoop& loop, const JobSpec& spec, Purpose purpose);

  /// Runs the event loop until it is stopped, and sends events to `listener` meanwhile.
  void run(Listener listener);

  /// Sets a permanent listener for all agents, idle or not. It is called after run()'s listener.
  void watch(Listener watcher) { watcher_ = std::move(watcher); }
  /// An idle agent takes no part in the current attempt. Only the watcher gets its events, and
  /// stop_all() and send_to_all() skip it.
  void set_idle(int agent, bool idle);

  /// Starts to reach and probe the host, and returns the number of its agent.
  int connect(const discovery::Host& host);

  /// Has the agent open its port for address trials, unless that was already requested.
  void listen(int agent);
  /// Starts a trial in which `agents`, the hosts of `choice` in order, connect to each other. Any
  /// number of trials may run at once. The result is valid until `done` is called from the loop.
  const AddressTrial& try_addresses(const std::vector<int>& agents, AddressChoice&& choice,
                                    Duration limit, std::function<void(const AddressTrial&)> done);

  /// Sets the ports for later trials. Without a range, the kernel chooses them.
  void set_trial_ports(std::optional<PortRange> ports);
  [[nodiscard]] std::optional<PortRange> trial_ports() const { return trial_ports_; }

  /// Has every agent stop its processes, and then exit or stay. One that takes too long is
  /// abandoned.
  void stop_all(const protocol::Stop& order);
  /// Stops one agent in the same way, and removes it from the pool once it has ended.
  void release(int agent, const protocol::Stop& order);

  /// Messages to an agent that has ended are dropped.
  void send(int agent, const protocol::ToAgent& message);
  void send_to_all(const protocol::ToAgent& message);
  /// Also reaches idle agents, which would otherwise treat a suspended launcher as lost.
  void suspend_all(bool suspended);

  Agent& operator[](int agent) { return agents_.at(agent); }
  [[nodiscard]] const std::map<int, Agent>& agents() const { return agents_; }
  [[nodiscard]] bool all_ended() const { return busy_ == 0; }
  [[nodiscard]] const InterfaceFilter& filter() const { return filter_; }
  EventLoop& loop() { return loop_; }

 private:
  void limit_connecting(Agent& agent, TimePoint since);
  void state_changed(int number);
  void receive(int number, protocol::ToLauncher& message);
  [[nodiscard]] std::string token_of(int agent) const;
  void receive_sync(Agent& agent, const protocol::SyncFrame& frame);
  void cleared(int number);
  void fail(int number, const transport::ConnectFailure& failure);
  void stop(Agent& agent, protocol::Stop order);
  void forget_released();

  EventLoop& loop_;
  const JobSpec& spec_;
  Purpose purpose_;
  InterfaceFilter filter_;
  transport::Connector connector_;
  std::string secret_;
  /// Cached, since making a Setup reads files. The key is whether the agent is local.
  std::map<bool, protocol::Setup> setups_;
  std::map<int, Agent> agents_;
  int next_agent_ = 0;
  int live_ = 0;
  int busy_ = 0;  ///< The live agents that are not idle.
  TimePoint last_connected_;
  std::map<int, AddressTrial> trials_;  ///< By the number of their first call.
  int next_call_ = 0;
  std::optional<PortRange> trial_ports_ = spec_.network.ports;
  Listener listener_;
  Listener watcher_;
  Timer forgetter_;
};

}  // namespace hvdrun::launcher
