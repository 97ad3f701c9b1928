#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/protocol/snapshot.h"

/// Classifies what a rank is doing, from one snapshot. All knowledge of PyTorch's file and function
/// names is in this module.
namespace hvdrun::launcher::stall {

enum class ActivityKind {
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
  ActivityKind task = ActivityKind::kUnknown;
  /// For kInit, kCollective and kMayCommunicate: "all_reduce", "backward()".
  std::string call;
  /// The rank cannot continue without other ranks.
  bool waits = false;

  /// Some versions of Gloo neither record nor count these calls.
  [[nodiscard]] bool is_send_or_receive() const;
};

/// `has_open_operation` is whether the Flight Recorder shows an unfinished operation. It is empty
/// if the recorder cannot tell.
Activity activity_of(const protocol::RankSnapshot& snapshot,
                     std::optional<bool> has_open_operation);

/// Whether the task can take long without using the CPU or finishing a write.
bool is_slow_by_nature(ActivityKind task);

bool is_stopped(const protocol::RankSnapshot& snapshot);

/// The main thread's frames, the innermost first. Empty if they are not known.
const std::vector<protocol::Frame>& main_stack(const protocol::RankSnapshot& snapshot);

/// The innermost frame of the user's program in the stack of a thread or child process. Frames that
/// a forked child inherited from its parent do not count. Null if there is no such frame.
const protocol::Frame* own_frame(const std::vector<protocol::Frame>& frames);

/// Whether a thread other than the main one might still start a collective.
bool has_other_caller(const protocol::RankSnapshot& snapshot);

inline bool has_unfinished(const protocol::GroupProgress& group) {
  return group.started > group.finished;
}

}  // namespace hvdrun::launcher::stall
