#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/wire.h"

/// What an agent sees of a running rank, whatever its program.
namespace hvdrun::protocol {

/// An agent reports what it has after this long.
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
  int64_t sequence = 0;  ///< Among the collectives of its group, or among its sends and receives.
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
  /// How many operations this rank has begun in the group, and how many have ended. Sends and
  /// receives count too, so healthy members may differ. In a quick inspection `finished` may lag,
  /// if the last operations ended out of order.
  int64_t started = 0;
  int64_t finished = 0;
  /// False without a Flight Recorder. Then `finished` is unknown, and repeats `started`.
  bool recorded = true;
  std::vector<Collective> latest;  ///< The oldest first. Only in a thorough inspection.
  HVDRUN_WIRE_FIELDS(name, ranks, started, finished, recorded, latest)
};

/// A process that the rank's program has started, such as a worker of a data loader.
struct ChildSnapshot {
  int pid = 0;
  std::string command;
  char state = '?';
  std::vector<Frame> frames;  ///< Of its main thread, if it is Python and they could be read.
  HVDRUN_WIRE_FIELDS(pid, command, state, frames)
};

struct RankSnapshot {
  int process = 0;  ///< The index of the rank's ProcessId.

  /// These describe the rank's program, which may be below a wrapper such as a shell.
  int pid = 0;
  std::string command;       ///< Its name, without arguments.
  char state = '?';          ///< As in ps: R, S, D, T or Z.
  std::string wait_channel;  ///< Where it sleeps in the kernel, if that is known.
  double main_thread_cpu_seconds = 0;

  /// These are sums over all of the rank's processes.
  double cpu_seconds = 0;
  uint64_t resident_bytes = 0;
  uint64_t io_bytes = 0;  ///< Read and written so far. What inspections cause is left out.

  double running_seconds = 0;
  std::optional<double> seconds_since_output;  ///< Nothing if it has written none.

  bool is_python = false;
  /// Python code could run when asked: the process is not stopped, and no thread keeps the GIL.
  /// Nothing if there was no way to ask.
  std::optional<bool> responsive;
  /// The main thread first. A quick inspection has that one alone, and only if it is responsive.
  std::vector<ThreadStack> threads;
  std::string why_no_stack;  ///< For a Python program without `threads`, in a thorough inspection.

  /// Empty before init_process_group, and if it is not responsive.
  std::vector<GroupProgress> groups;
  std::vector<ChildSnapshot> children;  ///< Only in a thorough inspection.

  /// Only in a thorough inspection: the local addresses of the program's TCP connections, and the
  /// remote addresses of those on which nothing that it sends is acknowledged.
  std::vector<std::string> addresses;
  std::vector<std::string> silent_peers;

  HVDRUN_WIRE_FIELDS(process, pid, command, state, wait_channel, main_thread_cpu_seconds,
                     cpu_seconds, resident_bytes, io_bytes, running_seconds, seconds_since_output,
                     is_python, responsive, threads, why_no_stack, groups, children, addresses,
                     silent_peers)
};

}  // namespace hvdrun::protocol
