#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "device_probe/device_demand.h"
#include "discovery/hostfile/host.h"
#include "launcher/protocol/port_range.h"
#include "launcher/spec/batch_job.h"
#include "launcher/spec/elastic_options.h"
#include "launcher/spec/join_options.h"
#include "launcher/spec/torchrun_options.h"
#include "launcher/transport/carrier/options.h"

namespace hvdrun::launcher {

class JobCode;

using Environment = std::map<std::string, std::string>;

enum class Controller {
  kAuto,  ///< Gloo, unless a host has a Horovod that was built without Gloo.
  kGloo,
  kMpi,
};

struct MpiOptions {
  std::string args;          ///< --mpi-args, as typed.
  std::string binding_args;  ///< --binding-args, as typed.
  bool tcp = false;
};

using PortRange = protocol::PortRange;

struct NetworkOptions {
  /// One entry each, as typed: "eth0", "ib*", "10.1.0.0/16", or any of these after '^' to exclude.
  std::vector<std::string> interfaces;
  std::optional<PortRange> ports;
};

enum class CpuBinding {
  kNone,
  kGpu,      ///< Each rank gets a share of the cores near its GPU, or of all cores without a GPU.
  kCores,    ///< Each rank gets an equal share of the host's cores.
  kNearGpu,  ///< Each rank may use all cores near its GPU, or any core without a GPU.
};

struct OutputOptions {
  bool prefix = true;  ///< "[0]<stdout>:" before each line.
  bool timestamps = false;
  std::string directory;  ///< --output-filename; empty for none.
  /// The ranks whose output is shown, or all if unset. Log files and the failure report are not
  /// filtered.
  std::optional<std::vector<int>> ranks;
};

/// How many hosts a job that is not elastic may run on.
struct HostCount {
  int least = 1;
  int most = 1;
};

struct RestartOptions {
  /// The maximum number of restarts after failures.
  int limit = 0;
  /// A shell command that each host must pass before each attempt. Empty for none.
  std::string health_check;
  Duration health_check_timeout = std::chrono::minutes(5);
  bool standby = false;
  /// Set if a discovery script lists the hosts of a job that changes its size by restarting. Only
  /// the fields about the script, the timeout and the cool-downs apply.
  std::optional<elastic::Options> discovery;
};

/// From the stall flags, or their variables.
struct StallLimits {
  bool enabled = true;
  /// Unset means never, which the user writes as 0.
  std::optional<Duration> warning = std::chrono::seconds(60);
  /// Unset means never. May be shorter than `warning`.
  std::optional<Duration> shutdown;
  /// Whether a proven deadlock ends the job. False only if the user has set `shutdown` to 0.
  bool ends_deadlocks = true;
};

struct SyncOptions {
  bool enabled = false;
  /// --sync-limit, in bytes. If unset, kDefaultSyncLimit applies.
  std::optional<uint64_t> limit;
  /// --sync-back: paths inside the current folder.
  std::vector<std::string> back;
};

/// Everything that the user asked for, checked and typed. The launcher reads no flags, and takes
/// the variables that it forwards from here, not from its own environment.
struct JobSpec {
  /// The program and its arguments. Leading NAME=value words are assignments.
  std::vector<std::string> command;
  /// The launcher's own environment. Variables that describe its machine are not sent to other
  /// hosts.
  Environment inherited_environment;
  /// From --env, the tuning flags and the config file. Always sent, and overrides
  /// `inherited_environment`.
  Environment environment;
  /// --cwd, which must exist on every host. Empty for the launcher's own folder.
  std::string working_directory;
  SyncOptions sync;
  /// Whether the command's scripts must be the same on all hosts.
  bool checks_scripts = true;
  /// Not owned. Set by the code that runs or checks the job. If null, no script is compared and no
  /// file is sent.
  JobCode* code = nullptr;

  /// Empty for this machine alone, with as many slots as `num_proc` asks for.
  std::vector<discovery::Host> hosts;
  std::string hosts_source;     ///< For messages: "hosts.txt", "-H".
  std::optional<int> num_proc;  ///< If unset, every slot gets a rank.
  /// --nnodes, when a single hvdrun reaches all hosts. Listed hosts beyond this count are spares.
  std::optional<HostCount> host_count;
  std::optional<elastic::Options> elastic;
  /// Set if a copy of hvdrun runs on each node. Those copies are then the job's hosts.
  std::optional<JoinOptions> join;
  BatchJob batch;

  Controller controller = Controller::kAuto;
  MpiOptions mpi;
  transport::Options transport;
  NetworkOptions network;
  device_probe::DeviceKind device = device_probe::DeviceKind::kAuto;
  CpuBinding binding = CpuBinding::kNone;
  OutputOptions output;

  /// The time limit for connecting to the hosts and probing them.
  Duration start_timeout = std::chrono::seconds(30);
  /// --grace-time. See grace_of() for the defaults.
  std::optional<Duration> grace_time;
  /// A host that is silent for this long is lost, and ends its ranks by itself.
  Duration host_timeout = std::chrono::seconds(25);
  RestartOptions restarts;
  StallLimits stall;
  TorchrunOptions torchrun;
  bool verbose = false;
};

}  // namespace hvdrun::launcher
