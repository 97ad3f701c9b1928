#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "launcher/hosts/host_names.h"
#include "launcher/hosts/host_pool.h"
#include "launcher/hosts/layout.h"

namespace hvdrun::launcher {

/// Two hosts, by name.
using HostPair = std::pair<std::string, std::string>;

/// Takes hosts into a job that is running, any number at once. Each is probed and checked like
/// those of any job, and then calls and is called by hosts that are in already. Each has a trial of
/// its own, so a host that reaches nobody holds up no other. Use it from the loop's thread.
class Admission {
 public:
  /// A callback must not call back into the Admission.
  struct Callbacks {
    /// The hosts that are wanted. Each machine has one name.
    std::function<void(std::vector<std::string>)> listed;
    /// Its `ranks` are its slots. Called again if those or its address change.
    std::function<void(const JobHost&)> ready;
    /// `status` is not 0 if the host answered, but cannot run the job.
    std::function<void(const std::string& name, const std::string& why, int status)> refused;
    std::function<void(std::vector<HostPair> blocked)> links_checked;
  };

  Admission(const JobSpec& spec, HostPool& pool, Callbacks callbacks)
      : spec_(spec), pool_(pool), callbacks_(std::move(callbacks)) {}

  void list(const std::vector<discovery::Host>& hosts);
  /// However big the job is, the host's trial includes those in `must_reach`.
  void admit(const std::string& name, std::set<std::string> must_reach);
  /// Pass on the HostPool's news of these.
  void probed(int agent);
  void health_checked(int agent, const protocol::HealthChecked& result);
  /// The host has processes, and so can no longer take another of its names.
  void pin(int agent) {
    if (Host* const host = find(agent)) host->pinned = true;
  }
  void release(const std::string& name, const protocol::Stop& order);
  /// Has up to 33 of the hosts that are in call each other again, the `suspects` first.
  void check_links(const std::set<std::string>& suspects);

 private:
  struct Host {
    JobHost job;
    std::set<std::string> must_reach;
    std::set<int> reached;  ///< Agents that it has had a good trial with.
    bool probed = false;
    bool settled = false;       ///< Another host has reached `job.interface`.
    bool admitted = false;      ///< It has been reported ready, and takes part in trials.
    bool pinned = false;        ///< See pin().
    int newcomers_blocked = 0;  ///< Those that reached every host but this one.
  };

  void relist();
  void describe(Host& host);
  void try_next_peers(Host& newcomer);
  void tried(const std::vector<int>& agents, const AddressTrial& trial);
  Host* idle_obstacle(const Host& newcomer, const AddressChoice& choice);
  Host* find(int agent);
  /// Runs `step`, and refuses the host if that throws.
  void or_refuse(Host& host, const std::function<void()>& step) const;

  const JobSpec& spec_;
  HostPool& pool_;
  Callbacks callbacks_;
  HostNames names_;
  std::map<std::string, Host> hosts_;
};

}  // namespace hvdrun::launcher
