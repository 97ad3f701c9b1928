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

/// Adds hosts to a running job, any number at once. Each new host is probed and checked as in any
/// job, and then tests its connections to and from the admitted hosts. Each has its own
/// AddressTrial, so an unreachable host delays no other. Use it from the loop's thread.
class HostAdmission {
 public:
  /// A callback must not call back into the HostAdmission.
  struct Callbacks {
    /// Receives the current host list, with one name for each machine.
    std::function<void(std::vector<std::string>)> listed;
    /// The host is admitted. Its `ranks` field is its slot count. Called again if the slot count or
    /// the address changes.
    std::function<void(const JobHost&)> ready;
    /// `status` is not 0 if the host answered, but cannot run the job.
    std::function<void(const std::string& name, const std::string& why, int status)> refused;
    std::function<void(std::vector<HostPair> blocked)> links_checked;
  };

  HostAdmission(const JobSpec& spec, HostPool& pool, Callbacks callbacks)
      : spec_(spec), pool_(pool), callbacks_(std::move(callbacks)) {}

  void list(const std::vector<discovery::Host>& hosts);
  /// Starts to admit a listed host. Its trial covers a sample of the admitted hosts, which always
  /// includes those in `must_reach`.
  void admit(const std::string& name, std::set<std::string> must_reach);
  /// The owner must forward these two events from the HostPool.
  void probed(int agent);
  void health_checked(int agent, const protocol::HealthChecked& result);
  /// Marks the host as having processes. It then keeps its name, even if the same machine is listed
  /// under another.
  void pin(int agent) {
    if (Host* const host = find(agent)) host->pinned = true;
  }
  void release(const std::string& name, const protocol::Stop& order);
  /// Tests the connections among up to 33 of the job's hosts again, taking `suspects` first.
  void check_links(const std::set<std::string>& suspects);

 private:
  struct Host {
    JobHost job;
    std::set<std::string> must_reach;
    std::set<int> reached;  ///< Agents that this host needs no further trial with.
    bool probed = false;
    bool settled = false;       ///< Another host has reached `job.interface`.
    bool admitted = false;      ///< It has been reported ready, and takes part in trials.
    bool pinned = false;        ///< See pin().
    int newcomers_blocked = 0;  ///< How many new hosts reached every host but this one.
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
