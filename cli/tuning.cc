#include "cli/tuning.h"

#include <climits>

#include "base/error.h"
#include "base/format.h"
#include "base/typed_text.h"
#include "cli/values.h"

namespace hvdrun::cli {
namespace {

using enum Kind;

constexpr Tunable kTunables[] = {
    {"FUSION_THRESHOLD", kMegabytes, "params.fusion_threshold_mb", "--fusion-threshold-mb", "",
     "Fuse tensors into operations of up to this size; 0 turns fusion off."},
    {"TIMELINE", kPath, "timeline.filename", "--timeline-filename", "",
     "Write a trace of the operations, in Chrome's format."},
    {"TIMELINE_MARK_CYCLES", kSwitch, "timeline.mark_cycles", "--timeline-mark-cycles",
     "--no-timeline-mark-cycles", "Mark each round of agreement in the trace."},
    {"STALL_CHECK_DISABLE", kSwitch, "!stall_check.enabled", "--no-stall-check", "--stall-check",
     "Do not watch for operations that only some ranks have started."},
    {"STALL_CHECK_TIME_SECONDS", kSeconds, "stall_check.warning_time_seconds",
     "--stall-check-warning-time-seconds", "", "Warn of a stall after this long. Default: 60."},
    {"STALL_SHUTDOWN_TIME_SECONDS", kSeconds, "stall_check.shutdown_time_seconds",
     "--stall-check-shutdown-time-seconds", "",
     "Fail after a stall this long. Default: never, but 60 for a deadlock."},
    {"MPI_THREADS_DISABLE", kSwitch, "library_options.mpi_threads_disable", "--mpi-threads-disable",
     "--no-mpi-threads-disable", "Do not ask MPI for support of several threads."},
    {"THREAD_AFFINITY", kCount, "library_options.thread_affinity", "--thread-affinity", "",
     "Pin the runtime's own thread to this core."},
    {"LOG_LEVEL", kLevel, "logging.level", "--log-level", "",
     "TRACE, DEBUG, INFO, WARNING (default), ERROR or FATAL; for the launcher too."},
    {"LOG_HIDE_TIME", kSwitch, "!logging.with_timestamp",
     "--log-without-timestamp --log-hide-timestamp", "--log-with-timestamp --no-log-hide-timestamp",
     "Leave the time out of log messages."},

    {"CYCLE_TIME", kReal, "params.cycle_time_ms", "--cycle-time-ms"},
    {"CACHE_CAPACITY", kCount, "params.cache_capacity", "--cache-capacity"},
    {"HIERARCHICAL_ALLREDUCE", kSwitch, "params.hierarchical_allreduce", "--hierarchical-allreduce",
     "--no-hierarchical-allreduce"},
    {"HIERARCHICAL_ALLGATHER", kSwitch, "params.hierarchical_allgather", "--hierarchical-allgather",
     "--no-hierarchical-allgather"},
    {"TORUS_ALLREDUCE", kSwitch, "params.torus_allreduce", "--torus-allreduce",
     "--no-torus-allreduce"},
    {"AUTOTUNE", kSwitch, "autotune.enabled", "--autotune", "--no-autotune"},
    {"AUTOTUNE_LOG", kPath, "autotune.log_file", "--autotune-log-file"},
    {"AUTOTUNE_WARMUP_SAMPLES", kCount, "autotune.warmup_samples", "--autotune-warmup-samples"},
    {"AUTOTUNE_STEPS_PER_SAMPLE", kCount, "autotune.steps_per_sample",
     "--autotune-steps-per-sample"},
    {"AUTOTUNE_BAYES_OPT_MAX_SAMPLES", kCount, "autotune.bayes_opt_max_samples",
     "--autotune-bayes-opt-max-samples"},
    {"AUTOTUNE_GAUSSIAN_PROCESS_NOISE", kFraction, "autotune.gaussian_process_noise",
     "--autotune-gaussian-process-noise"},
    {"NUM_NCCL_STREAMS", kCount, "library_options.num_nccl_streams", "--num-nccl-streams"},
    {"GLOO_TIMEOUT_SECONDS", kSeconds, "library_options.gloo_timeout_seconds",
     "--gloo-timeout-seconds"},
};

/// As Python prints a float: 3 is "3.0".
std::string real_text(double value) {
  const std::string text = sformat("{}", value);
  return is_digits(text) ? text + ".0" : text;
}

std::string level_text(std::string_view typed, std::string_view place) {
  constexpr const char* kNames[] = {"TRACE", "DEBUG", "INFO", "WARNING", "ERROR", "FATAL"};
  return kNames[one_of(typed, place, {std::begin(kNames), std::end(kNames)})];
}

}  // namespace

std::string_view value_word(Kind kind) {
  constexpr std::string_view kWords[] = {"", "N", "SECONDS", "MIB", "X", "X", "FILE", "LEVEL"};
  return kWords[static_cast<int>(kind)];
}

std::span<const Tunable> all_tunables() { return kTunables; }

std::string variable_text(Kind kind, std::string_view typed, std::string_view place) {
  switch (kind) {
    case kSwitch:
      return truth(typed, place) ? "1" : "0";
    case kCount:
    case kSeconds:
      return std::to_string(whole_number(typed, place, 0, INT_MAX));
    case kMegabytes:
      return std::to_string(int64_t{whole_number(typed, place, 0, INT_MAX)} << 20);
    case kReal:
      return real_text(real_number(typed, place, 0, INT_MAX));
    case kFraction:
      return real_text(real_number(typed, place, 0, 1));
    case kLevel:
      return level_text(typed, place);
    case kPath:
      break;
  }
  return std::string(typed);
}

void drop_inactive(Tuning& tuning) {
  if (!tuning.contains("AUTOTUNE") || tuning["AUTOTUNE"].text != "1") {
    std::erase_if(tuning, [](const auto& entry) { return entry.first.starts_with("AUTOTUNE"); });
  }
  if (!tuning.contains("TIMELINE")) tuning.erase("TIMELINE_MARK_CYCLES");
}

}  // namespace hvdrun::cli
