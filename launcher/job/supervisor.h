#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>

#include "launcher/debug/debug_server.h"
#include "launcher/debug/prompt_client.h"
#include "launcher/job/arrival_routes.h"
#include "launcher/job/policy.h"
#include "launcher/job/shutdown.h"
#include "launcher/job/start_method.h"
#include "launcher/output/console.h"
#include "launcher/output/input_relay.h"
#include "launcher/stall/stall_watch.h"
#include "rendezvous_server/store.h"

namespace hvdrun::launcher {

/// Runs one attempt at a job of any kind. It sends events to the Policy and carries out the
/// returned actions, relays the processes' streams and rendezvous requests, and stops the job as
/// Shutdown decides. Use it from the loop's thread.
class Supervisor {
 public:
  Supervisor(const JobSpec& spec, HostPool& pool, Policy& policy, const StartMethod& method,
             rendezvous::Store& store, Console& console);

  /// Runs the loop until every host has cleaned up or is lost.
  Outcome run();
  /// Keeps the agents running after this attempt if another can follow. Call it before run().
  void keep_agents(bool has_restarts_left) {
    keeping_ = {.after_failure = has_restarts_left, .after_resize = true};
  }
  /// Sets the id by which `hvdrun attach` finds the job. Call it before run().
  void set_job_id(std::string id) { job_id_ = std::move(id); }
  /// Ends the attempt without a failure, giving the ranks the time to save their work. Returns
  /// false, and does nothing, if it is ending anyway.
  bool stop_to_resize();

  /// The best estimate of when the attempt failed, and when its ranks were told to stop.
  struct Times {
    std::optional<TimePoint> failed;
    std::optional<TimePoint> stopped;
  };
  [[nodiscard]] const Times& times() const { return times_; }

  /// Offers the policy hosts to admit.
  void list_hosts(const std::vector<discovery::Host>& hosts) { admission_.list(hosts); }
  /// Offers a Ctrl-C to the debugger's prompt. If the result is true, the job must ignore it.
  bool prompt_takes_interrupt() { return prompt_.interrupt(); }
  void on_signal(int signal);
  void on_output_closed();

 private:
  struct Process {
    int agent = 0;
    std::optional<int> rank;
    bool running = true;
  };

  void handle(int agent, protocol::Output& message);
  void handle(int agent, protocol::Exit& message);
  void handle(int agent, protocol::InputTaken& message);
  void handle(int agent, protocol::Finished& message) { warn_of(agent, message.survivors); }
  void handle(int agent, protocol::Cleared& message) { warn_of(agent, message.survivors); }
  void handle(int agent, protocol::HealthChecked& message) {
    admission_.health_checked(agent, message);
  }
  void handle(int agent, protocol::Preempted& message);
  void handle(int agent, protocol::Blocked& message);
  void handle(int agent, protocol::Inspected& message) { inspector_.receive(agent, message); }
  void handle(int agent, protocol::FromDebugger& message) { debuggers_.receive(agent, message); }
  void handle(int agent, rendezvous::Request& message);
  void handle(int, auto&) {}
  void warn_of(int agent, const std::vector<int>& survivors);
  void take_report(int agent, const rendezvous::Request& request);
  void take_calls(int agent, const rendezvous::Request& request);
  void host_failed(int agent, const transport::ConnectFailure& failure);
  void host_ended(int agent);
  void await_other_sigterms();
  void settle_sigterms();
  void interrupt(int signal);
  void end_stall(const std::string& report, const std::string& host);
  void end_for_mismatch();
  debug::DebugServer::Job job_for_debuggers();
  void pause_limits(bool paused);
  void quit_from_debugger(const std::string& report);
  /// The clock that the policy sees. In an elastic job it pauses while a rank is at a breakpoint,
  /// since the policy's timeouts would otherwise treat that rank as hung.
  [[nodiscard]] TimePoint policy_time() const;

  /// tell() passes an event to the policy at once, and tell_soon() later, from the loop. Events
  /// keep their order either way.
  void tell(Event event);
  void tell_soon(Event event);

  void apply(action::Admit& action);
  void apply(action::Release& action);
  void apply(action::CheckLinks& action) { admission_.check_links(action.suspects); }
  void apply(action::SetRank& action);
  void apply(action::Start& action);
  void apply(action::Send& action) { pool_.send(action.agent, action.message); }
  void apply(action::EndWaits& action) { deliver(store_.end_waits(action.rank, action.reason)); }
  void apply(action::ForgetScopes& action) { store_.forget(action.is_obsolete); }
  void apply(action::Announce& action) { console_.announce(action.text); }
  void apply(action::StopJob& action);

  [[nodiscard]] Inspection ranks() const;
  void stop_hosts(Shutdown::Order order);
  void remind();
  void check_for_end();
  void deliver(const rendezvous::Store::Answers& answers);

  const JobSpec& spec_;
  HostPool& pool_;
  Policy& policy_;
  const StartMethod& method_;
  rendezvous::Store& store_;
  Console& console_;
  HostAdmission admission_;
  const bool batch_job_;
  Shutdown shutdown_;
  ArrivalRoutes arrival_routes_{store_};
  std::optional<InputRelay> input_;
  Inspector inspector_;
  StallWatch stall_watch_;
  std::string job_id_;
  debug::DebugServer debuggers_;
  debug::PromptClient prompt_;
  std::optional<TimePoint> policy_paused_at_;
  Duration policy_paused_for_{};

  std::deque<Event> events_;
  bool telling_ = false;
  std::map<protocol::ProcessId, Process> processes_;
  int running_ranks_ = 0;
  std::set<int> killed_ranks_;
  bool helpers_released_ = false;
  /// Set if the user, a firewall, a stall or a mismatch ended the job before it had failed.
  std::optional<Outcome> interruption_;
  bool resizing_ = false;
  struct Keeping {
    bool after_failure = false;
    bool after_resize = false;
  };
  Keeping keeping_;
  Times times_;

  /// The SIGTERMs that a batch job has received but not yet acted on. Events for the policy are
  /// held back while these are being collected.
  struct Sigterms {
    bool launcher = false;
    std::map<int, std::string> hosts;  ///< Names by agent.
    /// How many hosts were in the job when the first SIGTERM arrived.
    size_t hosts_in_job = 0;
  };
  std::optional<Sigterms> sigterms_;

  Timer teller_;
  Timer deadline_;
  Timer reminder_;
  Timer suspension_;
  Timer sigterm_wait_;
  /// Guards the callbacks that the console holds, which may come after this attempt is over.
  std::shared_ptr<Supervisor*> self_ = std::make_shared<Supervisor*>(this);
};

}  // namespace hvdrun::launcher
