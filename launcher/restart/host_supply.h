#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "launcher/hosts/host_names.h"
#include "launcher/hosts/host_pool.h"
#include "launcher/hosts/layout.h"
#include "launcher/restart/host_selection.h"
#include "launcher/restart/lost_time.h"

namespace hvdrun::launcher {

/// Provides the hosts for each attempt at a job, from agents that outlive the attempts. It tells a
/// HostSelection what happens in the pool and carries out what that decides, also while an attempt
/// runs. Use it from the loop's thread.
class HostSupply {
 public:
  struct Callbacks {
    std::function<void(const std::string&)> announce;
    /// The running attempt should end, so that the next can have other hosts.
    std::function<void(const std::string& reason)> resize;
  };

  HostSupply(EventLoop& loop, const JobSpec& spec, HostSelection::Options options,
             Callbacks callbacks);

  void list(const std::vector<discovery::Host>& hosts);
  /// Runs the loop until the next attempt has hosts that have passed their checks and can reach
  /// each other. Adds the time for that to `downtime`. Throws StartFailure or InputError.
  Layout acquire(Downtime& downtime);

  /// The first of the attempt's hosts that was lost, and when it was last known to be there.
  struct Loss {
    std::string host;
    TimePoint since;
  };
  [[nodiscard]] const std::optional<Loss>& loss() const { return loss_; }
  /// The last failure may have been the network's, so the hosts call each other again.
  void doubt_links() { links_in_doubt_ = true; }
  HostSelection& selection() { return selection_; }

  /// Runs the loop until all agents have exited.
  void dismiss_all();
  HostPool& pool() { return pool_; }

 private:
  struct Host {
    int agent = 0;
    std::optional<JobHost> probed;  ///< Its `ranks` are its slots.
    bool vetted = false;            ///< check_hosts() has accepted it.
    bool has_run = false;
  };

  void probed(int agent);
  void failed(int agent, const transport::Failure& failure);
  void health_checked(int agent, const protocol::HealthChecked& result);
  void reject(const std::string& name, const std::string& problem);
  void relist();
  void advance_soon();
  void advance();

  void apply(const HostSelection::Connect& action);
  void apply(const HostSelection::Disconnect& action) { disconnect(action.host); }
  void apply(const HostSelection::Check& action);
  void apply(const HostSelection::TryLinks& action);
  void apply(const HostSelection::Announce& action) { callbacks_.announce(action.text); }
  void apply(const HostSelection::Start& action);
  void apply(const HostSelection::Resize& action) { callbacks_.resize(action.reason); }
  void apply(const HostSelection::GiveUp& action);

  void links_tried(const std::vector<int>& members, const AddressTrial& trial);
  void disconnect(const std::string& name);
  void end_check(const std::string& name);
  void report_progress(Duration pause);
  std::optional<Layout> prepare(const Lineup& lineup);
  /// Before a later attempt. False if hosts were rejected or lost, so that others must be chosen.
  bool have_same_code(const std::vector<JobHost>& hosts);
  /// Under --sync, where some hosts share the folder and others have a copy. False if the former
  /// must be connected anew, to get a copy too.
  bool settle_copies(const std::vector<JobHost>& hosts);
  bool find_addresses(std::vector<JobHost>& hosts);
  /// Undoes the change of size that has led to `failure`. False if there was none.
  bool turn_back(const Error& failure);
  /// Null for an agent that is no longer its host's.
  Host* find(int agent);
  [[nodiscard]] std::vector<discovery::HostSlots> listed_slots() const;

  const JobSpec& spec_;
  Callbacks callbacks_;
  HostPool pool_;
  HostNames names_;
  HostSelection selection_;
  std::map<std::string, Host> hosts_;  ///< Those that have an agent.
  /// Agents that failed during an attempt, whose Supervisor still refers to them.
  std::vector<int> failed_agents_;
  /// The agents that were last seen to reach each other, and their addresses.
  std::map<int, device_probe::Interface> addresses_;
  bool links_in_doubt_ = false;
  int attempts_ended_ = 0;

  enum class Stage { kBeforeJob, kAcquiring, kPreparing, kRunning, kDismissing };
  Stage stage_ = Stage::kBeforeJob;
  std::optional<Lineup> chosen_;
  std::optional<Loss> loss_;

  /// The hosts whose health check is running, since when any has been, and the time before that.
  std::set<std::string> checking_;
  TimePoint checking_since_;
  Duration checking_time_{};

  Timer advancer_;
  Timer progress_;
};

}  // namespace hvdrun::launcher
