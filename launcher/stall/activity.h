#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/protocol/snapshot.h"

/// What one snapshot says about a rank. All knowledge of PyTorch's file and function names is here.
namespace hvdrun::launcher::stall {

enum class Task {
  kUnknown,  ///< There is no stack.
  kOwnCode,
  kInit,            ///< In init_process_group, or making another group.
  kCollective,      ///< In a function of torch.distributed, such as all_reduce or recv.
  kMayCommunicate,  ///< In backward(), DDP or FSDP, which both compute and wait.
  kLoadingData,
  kCompiling,
  kSaving,
  kImporting,  ///< Loading an extension module.
  kExiting,
};

struct Activity {
  Task task = Task::kUnknown;
  /// For kInit, kCollective and kMayCommunicate: "all_reduce", "backward()".
  std::string call;
  /// It needs other ranks in order to go on.
  bool waits = false;

  /// Some versions of Gloo neither record nor count these calls.
  [[nodiscard]] bool is_send_or_receive() const;
};

/// `has_open_operation` is whether the recorder shows one that has not finished, or nothing if
/// there is no recorder to ask.
Activity activity_of(const protocol::RankSnapshot& snapshot,
                     std::optional<bool> has_open_operation);

/// Whether the task can take long without using the CPU or finishing a write.
bool is_slow_by_nature(Task task);

bool is_stopped(const protocol::RankSnapshot& snapshot);

/// The main thread's frames, the innermost first. Empty if they are not known.
const std::vector<protocol::Frame>& main_stack(const protocol::RankSnapshot& snapshot);

/// The innermost frame of the user's program that a thread or a child process has entered by
/// itself. A forked child also has its parent's frames, which do not count. Null if there is none.
const protocol::Frame* own_frame(const std::vector<protocol::Frame>& frames);

/// Whether a thread other than the main one might still start a collective.
bool has_other_caller(const protocol::RankSnapshot& snapshot);

inline bool has_unfinished(const protocol::GroupProgress& group) {
  return group.started > group.finished;
}

}  // namespace hvdrun::launcher::stall
