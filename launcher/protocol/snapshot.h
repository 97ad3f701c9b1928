#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/wire.h"

/// What an agent sees of a running rank, whatever its program.
namespace hvdrun::protocol {

/// After this long, an agent answers Inspect with whatever it has collected.
inline constexpr auto kInspectionTime = std::chrono::milliseconds(1200);

struct Frame {
  std::string file;
  int line = 0;
  std::string function;
  /// The file belongs to Python or to an installed package, not to the user's program.
  bool in_library = false;

  bool operator==(const Frame&) const = default;
  HVDRUN_WIRE_FIELDS(file, line, function, in_library)
};

struct ThreadStack {
  std::string name;
  std::vector<Frame> frames;  ///< The innermost first.

  bool operator==(const ThreadStack&) const = default;
  HVDRUN_WIRE_FIELDS(name, frames)
};

/// An entry of PyTorch's Flight Recorder.
struct Collective {
  int64_t sequence = 0;  ///< Collectives are numbered apart from sends and receives, per group.
  bool point_to_point = false;
  std::string operation;  ///< Without the back end: "all_reduce".
  std::vector<std::vector<int64_t>> input_shapes;
  std::vector<std::string> input_types;
  bool finished = false;
  std::optional<Frame> caller;  ///< The innermost frame of the user's program, if it was recorded.
  HVDRUN_WIRE_FIELDS(sequence, point_to_point, operation, input_shapes, input_types, finished,
                     caller)
};

/// One of torch.distributed's process groups, as one member sees it.
struct GroupProgress {
  std::string name;        ///< The same on all members.
  std::vector<int> ranks;  ///< The members; empty for all ranks.
  /// How many operations this rank has started and finished in the group. Sends and receives count
  /// too, so the counts of healthy members may differ. In a quick inspection `finished` may lag, if
  /// the last operations finished out of order.
  int64_t started = 0;
  int64_t finished = 0;
  /// False without a Flight Recorder. The finished count is then unknown, and `finished` equals
  /// `started`.
  bool recorded = true;
  std::vector<Collective> latest;  ///< The oldest first. Only in a thorough inspection.
  HVDRUN_WIRE_FIELDS(name, ranks, started, finished, recorded, latest)
};

/// A process that the rank's program has started, such as a worker of a data loader.
struct ChildSnapshot {
  int pid = 0;
  std::string command;
  char state = '?';
  std::vector<Frame> frames;  ///< The main thread's stack, if it is Python and readable.
  HVDRUN_WIRE_FIELDS(pid, command, state, frames)
};

struct RankSnapshot {
  int process = 0;  ///< The index of the rank's ProcessId.

  /// The fields in this group describe the rank's program, not a wrapper around it such as a shell.
  int pid = 0;
  std::string command;       ///< The process name, without arguments.
  char state = '?';          ///< As in ps: R, S, D, T or Z.
  std::string wait_channel;  ///< The kernel function that the process sleeps in, if known.
  double main_thread_cpu_seconds = 0;

  /// The fields in this group are sums over all of the rank's processes.
  double cpu_seconds = 0;
  uint64_t resident_bytes = 0;
  uint64_t io_bytes = 0;  ///< Bytes read and written so far, without those of inspections.

  double running_seconds = 0;
  std::optional<double> seconds_since_output;  ///< Unset if the rank has written no output.

  bool is_python = false;
  /// Whether Python code could run when the hook was queried: the process is not stopped, and no
  /// thread monopolizes the GIL. Unset if there was no hook to query.
  std::optional<bool> responsive;
  /// The main thread comes first. A quick inspection has only the main thread, and only if the
  /// process is responsive.
  std::vector<ThreadStack> threads;
  std::string why_no_stack;  ///< For a Python program without `threads`, in a thorough inspection.

  /// Empty before init_process_group, and if the process is not responsive.
  std::vector<GroupProgress> groups;
  std::vector<ChildSnapshot> children;  ///< Only in a thorough inspection.

  /// Only in a thorough inspection: the local addresses of the program's TCP connections, and the
  /// addresses of peers that have stopped acknowledging what the program sends.
  std::vector<std::string> addresses;
  std::vector<std::string> silent_peers;

  HVDRUN_WIRE_FIELDS(process, pid, command, state, wait_channel, main_thread_cpu_seconds,
                     cpu_seconds, resident_bytes, io_bytes, running_seconds, seconds_since_output,
                     is_python, responsive, threads, why_no_stack, groups, children, addresses,
                     silent_peers)
};

}  // namespace hvdrun::protocol
