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

/// Provides the hosts for each attempt at a job, and keeps their agents running between attempts.
/// It reports the pool's events to a HostSelection and carries out the returned actions, also while
/// an attempt runs. Use it from the loop's thread.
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

  /// The first host that the attempt lost, and when that host was last known to be up.
  struct Loss {
    std::string host;
    TimePoint since;
  };
  [[nodiscard]] const std::optional<Loss>& loss() const { return loss_; }
  /// Has the next acquire() test the hosts' connections again, since the network may have caused
  /// the last failure.
  void doubt_links() { links_in_doubt_ = true; }
  HostSelection& selection() { return selection_; }

  /// Runs the loop until all agents have exited.
  void dismiss_all();
  HostPool& pool() { return pool_; }

 private:
  struct Host {
    int agent = 0;
    std::optional<JobHost> probed;  ///< Its `ranks` field is the slot count.
    bool vetted = false;            ///< check_hosts() has accepted it.
    bool has_run = false;
  };

  void probed(int agent);
  void failed(int agent, const transport::ConnectFailure& failure);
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
  /// Checks that the hosts have the same scripts, which are read again before a restart. Returns
  /// false if hosts were rejected, lost or disconnected, so that the lineup must be chosen again.
  bool have_same_code(const std::vector<JobHost>& hosts);
  /// Handles --sync where some hosts share the launcher's folder and others have a copy. Returns
  /// false if the sharing hosts must reconnect to get a copy too.
  bool settle_copies(const std::vector<JobHost>& hosts);
  bool find_addresses(std::vector<JobHost>& hosts);
  /// Undoes the resize that led to `failure`. Returns false if there was no such resize.
  bool turn_back(const Error& failure);
  /// Null unless `agent` is the current agent of a host.
  Host* find(int agent);
  [[nodiscard]] std::vector<discovery::HostSlots> listed_slots() const;

  const JobSpec& spec_;
  Callbacks callbacks_;
  HostPool pool_;
  HostNames names_;
  HostSelection selection_;
  std::map<std::string, Host> hosts_;  ///< Only hosts that have an agent.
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

  /// The hosts whose health check is running, when the current period of checks began, and the
  /// total length of earlier periods.
  std::set<std::string> checking_;
  TimePoint checking_since_;
  Duration checking_time_{};

  Timer advancer_;
  Timer progress_;
};

}  // namespace hvdrun::launcher
