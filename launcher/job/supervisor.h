#pragma once

#include <map>
#include <optional>
#include <vector>

#include "launcher/job/failure_report.h"
#include "launcher/job/life_cycle.h"
#include "launcher/job/signal_relay.h"
#include "launcher/output/console.h"
#include "launcher/output/input_relay.h"
#include "rendezvous_server/store.h"

namespace hvdrun::launcher {

/// Runs a laid-out job: it starts the tasks, relays their streams and rendezvous requests, and
/// carries out what the LifeCycle decides. Use it from the loop's thread.
class Supervisor {
 public:
  Supervisor(const JobSpec& spec, Fleet& fleet, const Layout& layout, std::vector<Task> tasks,
             rendezvous::Store& store, Console& console);

  /// Runs the loop until every host has cleaned up or is lost.
  Outcome run();

  void on_signal(int signal);
  void on_output_closed();

 private:
  void handle(int host, protocol::Output& message);
  void handle(int host, protocol::Exit& message);
  void handle(int host, protocol::InputTaken& message);
  void handle(int host, protocol::Fault& message);
  void handle(int host, protocol::Finished& message);
  void handle(int host, rendezvous::Request& message);
  void handle(int host, protocol::Preempted& message);
  /// Late messages from earlier stages.
  void handle(int, auto&) {}
  void host_ended(int host);

  void apply(const LifeCycle::Actions& actions);
  void deliver(const rendezvous::Store::Answers& answers);
  void send_to_all(const protocol::ToAgent& message);
  AgentConnection& agent_of(int host) { return fleet_[layout_.hosts[host].agent]; }

  const JobSpec& spec_;
  Fleet& fleet_;
  const Layout& layout_;
  std::vector<Task> tasks_;
  rendezvous::Store& store_;
  Console& console_;
  LifeCycle life_;
  bool signalled_ = false;
  bool helpers_released_ = false;
  Timer deadline_;
  SignalRelay signals_;
  std::optional<InputRelay> input_;
  /// Guards the callbacks that the console holds, which may come after this attempt is over.
  std::shared_ptr<Supervisor*> self_ = std::make_shared<Supervisor*>(this);
};

}  // namespace hvdrun::launcher
