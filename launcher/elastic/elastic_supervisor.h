#pragma once

#include <map>
#include <optional>
#include <set>

#include "launcher/elastic/desk.h"
#include "launcher/elastic/discovery_script.h"
#include "launcher/elastic/host_pool.h"
#include "launcher/job/failure_report.h"
#include "launcher/job/signal_relay.h"
#include "launcher/output/console.h"
#include "launcher/output/input_relay.h"
#include "rendezvous_server/store.h"

namespace hvdrun::elastic {

/// Runs an elastic job: it tells the Membership what happens, carries out what that decides, and
/// relays the workers' streams. Use it from the loop's thread.
class Supervisor {
 public:
  Supervisor(EventLoop& loop, const launcher::JobSpec& spec, launcher::Attempt attempt,
             rendezvous::Store& store, launcher::Console& console);

  /// Runs the loop until every host has cleaned up or is lost.
  launcher::Outcome run();

  void on_signal(int signal);
  void on_output_closed();

 private:
  struct Worker {
    std::string host;
    int agent = 0;
    int rank = 0;  ///< The last that it had, for its output.
  };

  HostPool::Callbacks pool_callbacks();
  void listed(const discovery::HostList& list);
  void listing_failed(const std::string& why);
  void host_failed(const std::string& name, const std::string& why, int status);

  void handle(int agent, protocol::Output& message);
  void handle(int agent, protocol::Exit& message);
  void handle(int agent, protocol::InputTaken& message);
  void handle(int agent, protocol::Finished& message);
  void handle(int agent, rendezvous::Request& message);
  void handle(int, auto&) {}

  void advance();
  void apply(const Connect& action) { pool_.connect(action.host); }
  void apply(const Release& action);
  void apply(const Start& action);
  void apply(const BeginRound& action);
  void apply(const Assign& action);
  void apply(const Dismiss& action) { desk_.dismiss(action.worker); }
  void apply(const Kill& action);
  void apply(const AskForChange& action);
  void apply(const EndRound& action) { desk_.end_round(action.reason); }
  void apply(const Complete&) { desk_.complete(); }
  void apply(const Announce& action) { console_.announce(action.text); }
  void apply(const EndJob& action);

  void notify_horovod();
  void stop(launcher::Outcome outcome, int signal);
  void deliver(const rendezvous::Store::Answers& answers);

  EventLoop& loop_;
  const launcher::JobSpec& spec_;
  launcher::Attempt attempt_;
  rendezvous::Store& store_;
  launcher::Console& console_;
  Membership membership_;
  HostPool pool_;
  Desk desk_;
  std::optional<DiscoveryScript> script_;
  std::optional<launcher::InputRelay> input_;
  std::map<int, Worker> workers_;

  bool has_list_ = false;
  std::string listing_failure_;
  std::set<std::string> warned_;
  std::optional<launcher::Outcome> outcome_;  ///< Set once the job is stopping.
  TimePoint stopping_since_;
  Timer deadline_;
  Timer notices_;
  launcher::SignalRelay signals_;
  /// Guards the callbacks that the console holds, which may come after this attempt is over.
  std::shared_ptr<Supervisor*> self_ = std::make_shared<Supervisor*>(this);
};

}  // namespace hvdrun::elastic
