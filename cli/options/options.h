#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launcher/spec/job_spec.h"

namespace hvdrun::cli {

enum class Subcommand { kNone, kCheck, kBench, kStatus, kAttach, kLogs, kStop };

struct StatusOptions {
  bool stacks = false;
  bool watch = false;
  bool all_ranks = false;
  bool recent = false;
};

/// For `hvdrun attach` and `hvdrun logs`.
struct ViewOptions {
  bool follow = false;
  /// The ranks to show. If it is unset, all ranks and the launcher's own messages are shown.
  std::optional<std::vector<int>> ranks;
  /// How many of the log's existing lines to show. If it is unset, the subcommand's default
  /// applies.
  std::optional<int64_t> tail;
  bool no_prefix = false;
  bool timestamps = false;
};

/// Names for FlagExtras::exclusive_group. A command line may have only one flag from each group.
inline constexpr char kSlotFlags[] = "slots";
inline constexpr char kBindingFlags[] = "binding";

struct NprocPerNode {
  discovery::RanksPerHost ranks;
  /// Set if the value names a kind of GPU.
  std::optional<device_probe::DeviceKind> device;
};

struct HostOptions {
  std::optional<std::string> list;
  std::optional<std::string> file;
  std::optional<int> slots;
  std::optional<NprocPerNode> ranks_per_host;
  std::vector<std::string> include;
  std::vector<std::string> exclude;
};

struct NodeCount {
  int least = 1;
  int most = 1;
};

struct Endpoint {
  std::string host;
  std::optional<int> port;
};

enum class RendezvousBackend { kStatic, kC10d, kEtcd };

struct RendezvousConfig {
  std::optional<Duration> join_timeout;
  std::optional<Duration> last_call;
  bool is_host = false;
  std::vector<std::string> unused_keys;
};

/// The flags for running hvdrun once on each node.
struct JoinFlags {
  std::optional<NodeCount> nodes;
  std::optional<int> node_rank;
  std::optional<Endpoint> endpoint;
  std::optional<std::string> id;
  bool standalone = false;
  std::optional<RendezvousBackend> backend;
  std::optional<RendezvousConfig> config;
  std::optional<Endpoint> master;
  std::optional<int> master_port;
  std::optional<Endpoint> local_address;

  /// Whether `nodes` came from a flag, rather than from a pod's variable.
  bool nodes_from_flag = false;
  /// Whether `node_rank` or `endpoint` came from a flag.
  bool meeting_from_flags = false;
};

/// How to run the program.
struct ProgramFlags {
  bool module = false;
  bool no_python = false;
  bool run_path = false;
};

struct ShownRanks {
  /// As typed, for messages.
  std::string text;
  /// If it is unset, all ranks are shown.
  std::optional<std::vector<int>> ranks;
};

struct TunedValue {
  /// The value in the form that the environment variable takes.
  std::string text;
  bool from_config_file = false;
};

/// The fields that flags are bound to. A field's initial value is its flag's default.
struct Options {
  /// Most flags set a field of `job`. make_job_request() fills in the fields that depend on several
  /// flags.
  launcher::JobSpec job;

  Subcommand subcommand = Subcommand::kNone;
  bool help = false;
  bool version = false;
  bool check_build = false;
  bool dry_run = false;
  bool json = false;
  /// The folder through which hvdrun.run() passes its function and results.
  std::optional<std::string> python_call;
  bool detach = false;
  std::string name;

  /// The id, name or process id that status, attach, logs or stop was given.
  std::optional<std::string> chosen_job;
  StatusOptions status;
  ViewOptions view;
  bool kill = false;

  HostOptions hosts;
  JoinFlags join;
  ProgramFlags program;
  /// Whether torchrun's defaults apply: one node, and one rank on each node.
  bool places_as_torchrun = false;
  std::optional<Duration> shutdown_timeout;
  /// Zero if it was not given.
  Duration start_timeout{};
  std::optional<Duration> wait_for_hosts;
  ShownRanks shown_ranks;

  /// These apply only if the job turns out to be elastic.
  elastic::Options elastic;
  std::optional<int> min_size;
  std::optional<int> max_size;

  std::optional<std::string> config_file;
  /// Horovod's settings, by the variable's name without "HOROVOD_".
  std::map<std::string, TunedValue> tuning;
};

}  // namespace hvdrun::cli
