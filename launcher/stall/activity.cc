#include "launcher/stall/activity.h"

#include <algorithm>
#include <span>

#include "base/text.h"

namespace hvdrun::launcher::stall {
namespace {

using protocol::Frame;

/// Fits a frame whose file has `path` in its name. An empty `function` fits any.
struct Pattern {
  std::string_view path;
  std::string_view function;
};

constexpr std::string_view kDistributed = "torch/distributed/";
constexpr Pattern kInit[] = {{kDistributed, "init_process_group"},
                             {kDistributed, "new_group"},
                             {kDistributed, "split_group"},
                             {kDistributed, "init_device_mesh"},
                             {"torch/distributed/rendezvous.py", ""}};
constexpr Pattern kCollective[] = {{"torch/distributed/distributed_c10d.py", ""}};
constexpr Pattern kWrappers[] = {
    {"torch/_ops.py", ""}, {"torch/futures/", ""}, {"torch/distributed/c10d_logger.py", ""}};
constexpr Pattern kBackward[] = {{"torch/autograd/graph.py", "_engine_run_backward"},
                                 {"torch/autograd/__init__.py", "backward"},
                                 {"torch/autograd/__init__.py", "grad"}};
constexpr Pattern kParallel[] = {{kDistributed, ""}, {"torch/nn/parallel/distributed.py", ""}};
constexpr Pattern kLoader[] = {{"torch/utils/data/dataloader.py", ""}};
// Compiled code runs below other files of Dynamo and Inductor, so whole folders would not do.
constexpr Pattern kCompiler[] = {{"torch/_dynamo/convert_frame.py", ""},
                                 {"torch/_inductor/compile_fx.py", "compile_fx_inner"},
                                 {"torch/_inductor/async_compile.py", ""},
                                 {"torch/_inductor/cpp_builder.py", ""},
                                 {"torch/_inductor/autotune_process.py", ""},
                                 {"torch/utils/cpp_extension.py", ""},
                                 {"triton/compiler/", ""}};
constexpr Pattern kSaver[] = {{"torch/serialization.py", "save"},
                              {"torch/distributed/checkpoint/filesystem.py", ""},
                              {"safetensors/", "save_file"}};
constexpr Pattern kImporter[] = {{"importlib._bootstrap", ""}, {"importlib/_bootstrap", ""}};
constexpr Pattern kExit[] = {{"threading.py", "_shutdown"},
                             {"multiprocessing/util.py", "_exit_function"}};
constexpr Pattern kChildStart[] = {{"multiprocessing/process.py", ""}};

bool fits(const Frame& frame, std::span<const Pattern> patterns) {
  return std::ranges::any_of(patterns, [&](const Pattern& pattern) {
    return (pattern.function.empty() || frame.function == pattern.function) &&
           contains(frame.file, pattern.path);
  });
}

/// The outermost frame that fits, since that is the function which the program called.
const Frame* find(std::span<const Frame> frames, std::span<const Pattern> patterns) {
  const auto found = std::find_if(frames.rbegin(), frames.rend(),
                                  [&](const Frame& frame) { return fits(frame, patterns); });
  return found == frames.rend() ? nullptr : &*found;
}

Activity read_stack(std::span<const Frame> frames) {
  if (frames.empty()) return {};
  if (const Frame* call = find(frames, kInit)) return {ActivityKind::kInit, call->function};
  if (fits(frames.front(), kCollective)) {
    return {ActivityKind::kCollective, find(frames, kCollective)->function};
  }
  if (find(frames, kLoader)) return {ActivityKind::kLoadingData};
  if (find(frames, kCompiler)) return {ActivityKind::kCompiling};
  if (find(frames, kSaver)) return {ActivityKind::kSaving};
  if (find(frames, kExit)) return {ActivityKind::kExiting};
  if (fits(frames.front(), kImporter)) return {ActivityKind::kImporting};
  if (fits(frames.front(), kBackward)) return {ActivityKind::kMayCommunicate, "backward()"};
  const auto caller =
      std::ranges::find_if(frames, [](const Frame& frame) { return !fits(frame, kWrappers); });
  if (caller != frames.end() && fits(*caller, kParallel)) {
    return {ActivityKind::kMayCommunicate, caller->function + "()"};
  }
  return {ActivityKind::kOwnCode};
}

}  // namespace

bool Activity::is_send_or_receive() const {
  return task == ActivityKind::kCollective && (contains(call, "send") || contains(call, "recv"));
}

Activity activity_of(const protocol::RankSnapshot& snapshot,
                     std::optional<bool> has_open_operation) {
  Activity activity = read_stack(main_stack(snapshot));
  if (is_stopped(snapshot) || activity.task == ActivityKind::kLoadingData) return activity;
  if (activity.task == ActivityKind::kInit || activity.task == ActivityKind::kCollective) {
    activity.waits = true;
  } else if (has_open_operation) {
    // NCCL's collectives return at once, and the rank waits in whichever later call needs the GPU.
    activity.waits = *has_open_operation && !contains(snapshot.wait_channel, "nanosleep");
  } else {
    activity.waits = activity.task == ActivityKind::kMayCommunicate;
  }
  return activity;
}

bool is_slow_by_nature(ActivityKind task) {
  return task == ActivityKind::kCompiling || task == ActivityKind::kSaving ||
         task == ActivityKind::kImporting;
}

bool is_stopped(const protocol::RankSnapshot& snapshot) { return snapshot.state == 'T'; }

const std::vector<Frame>& main_stack(const protocol::RankSnapshot& snapshot) {
  static const std::vector<Frame> kNone;
  return snapshot.threads.empty() ? kNone : snapshot.threads.front().frames;
}

const Frame* own_frame(const std::vector<Frame>& frames) {
  for (const Frame& frame : frames) {
    if (fits(frame, kChildStart)) break;
    if (!frame.in_library) return &frame;
  }
  return nullptr;
}

bool has_other_caller(const protocol::RankSnapshot& snapshot) {
  for (size_t i = 1; i < snapshot.threads.size(); ++i) {
    const std::vector<Frame>& frames = snapshot.threads[i].frames;
    if (own_frame(frames) || find(frames, kParallel)) return true;
  }
  return false;
}

}  // namespace hvdrun::launcher::stall
