#include "cli/options/tuning.h"

#include <climits>

#include "base/format.h"
#include "base/typed_text.h"

namespace hvdrun::cli {
namespace {

// Each of these types gives the text that Horovod would put in the variable.
using Variable = Type<std::string>;

Variable whole(std::string name, int64_t unit = 1) {
  return {std::move(name), [unit](const Value& value) {
            return std::to_string(unit * whole_number(0, INT_MAX).read(value));
          }};
}

/// As Python prints a float: 3 is "3.0".
Variable real(double most) {
  return {"X", [most](const Value& value) {
            const std::string text = sformat("{}", real_number(0, most).read(value));
            return is_digits(text) ? text + ".0" : text;
          }};
}

Variable level() {
  return {"LEVEL", [](const Value& value) {
            const std::vector<std::string> names = {"TRACE",   "DEBUG", "INFO",
                                                    "WARNING", "ERROR", "FATAL"};
            return names[read_choice(value.place, value.text, names)];
          }};
}

/// "1" if the value equals `one`, and otherwise "0".
Variable bit(bool one) {
  return {"", [one](const Value& value) { return truth().read(value) == one ? "1" : "0"; }};
}

struct Tunable {
  std::string spellings;
  /// Without "HOROVOD_".
  std::string variable;
  Variable type;
  std::string config_key;
  /// Empty if hvdrun's runtime ignores the variable.
  std::string help;
};

/// A pair of switches. `on` writes 1, and `off`, which the help leaves out, writes 0.
struct Toggle {
  std::string on;
  std::string off;
  std::string variable;
  std::string config_key;
  std::string help;
  /// The value of the key that means `on`.
  bool key_for_on = true;
  std::string exclusive_group = variable;
};

class TuningFlags {
 public:
  TuningFlags(Command& command, Options& options) : command_(command), options_(options) {}

  void add(const Tunable& flag, FlagExtras extras = {}) {
    extras.config_key = flag.config_key;
    if (flag.help.empty()) {
      const bool is_switch = flag.type.name.empty();
      // Turning off a feature that hvdrun lacks has the intended effect, so it gets no warning.
      extras.is_idle = [&tuning = options_.tuning, variable = flag.variable, is_switch](auto&) {
        return !is_switch || tuning.at(variable).text != "0";
      };
      extras.idle_reason = " on hvdrun's runtime, only on Horovod's own";
    }
    command_.add(Origin::kHorovod, flag.spellings, writes(flag.variable, flag.type), flag.help,
                 std::move(extras));
  }

  void add_toggle(const Toggle& pair) {
    add({pair.on, pair.variable, bit(true), pair.config_key, pair.help},
        {.exclusive_group = pair.exclusive_group,
         .config_binding = writes(pair.variable, bit(pair.key_for_on))});
    command_.add(Origin::kHorovod, pair.off, writes(pair.variable, bit(false)), "",
                 {.exclusive_group = pair.exclusive_group, .hidden = true});
  }

 private:
  Binding writes(const std::string& variable, const Variable& type) {
    return {type.name, [&tuning = options_.tuning, variable, read = type.read](auto values) {
              tuning[variable] = {read(values.back()), values.back().from_config_file};
            }};
  }

  Command& command_;
  Options& options_;
};

}  // namespace

void add_runtime_flags(Command& command, Options& options) {
  command.start_group("Runtime");
  command.add(Origin::kHorovod, "--config-file", into(options.config_file, text("FILE")),
              "Settings in YAML. Flags win over the file.");
  TuningFlags flags(command, options);
  flags.add({"--fusion-threshold-mb", "FUSION_THRESHOLD", whole("MIB", 1 << 20),
             "params.fusion_threshold_mb",
             "Fuse tensors into operations of up to this size; 0 turns fusion off."});
  flags.add({"--timeline-filename", "TIMELINE", text("FILE"), "timeline.filename",
             "Write a trace of the operations, in Chrome's format."});
  flags.add_toggle({"--timeline-mark-cycles", "--no-timeline-mark-cycles", "TIMELINE_MARK_CYCLES",
                    "timeline.mark_cycles", "Mark each round of agreement in the trace."});
  flags.add_toggle({.on = "--no-stall-check",
                    .off = "--stall-check",
                    .variable = "STALL_CHECK_DISABLE",
                    .config_key = "stall_check.enabled",
                    .help = "Do not watch for operations that only some ranks have started.",
                    .key_for_on = false});
  flags.add({"--stall-check-warning-time-seconds", "STALL_CHECK_TIME_SECONDS", whole("SECONDS"),
             "stall_check.warning_time_seconds", "Warn of a stall after this long. Default: 60."});
  flags.add({"--stall-check-shutdown-time-seconds", "STALL_SHUTDOWN_TIME_SECONDS", whole("SECONDS"),
             "stall_check.shutdown_time_seconds",
             "Fail after a stall this long. Default: never, but 60 for a deadlock."});
  flags.add_toggle({"--mpi-threads-disable", "--no-mpi-threads-disable", "MPI_THREADS_DISABLE",
                    "library_options.mpi_threads_disable",
                    "Do not ask MPI for support of several threads."});
  flags.add({"--thread-affinity", "THREAD_AFFINITY", whole("N"), "library_options.thread_affinity",
             "Pin the runtime's own thread to this core."});
  flags.add({"--log-level", "LOG_LEVEL", level(), "logging.level",
             "TRACE, DEBUG, INFO, WARNING (default), ERROR or FATAL; for the launcher too."});
  flags.add_toggle({.on = "--log-without-timestamp --log-hide-timestamp",
                    .off = "--log-with-timestamp --no-log-hide-timestamp",
                    .variable = "LOG_HIDE_TIME",
                    .config_key = "logging.with_timestamp",
                    .help = "Leave the time out of log messages.",
                    .key_for_on = false,
                    .exclusive_group = kTimestampFlags});
}

void add_horovod_only_flags(Command& command, Options& options) {
  command.start_group("Passed on to Horovod's own workers; no effect on hvdrun's runtime");
  TuningFlags flags(command, options);
  flags.add({"--cycle-time-ms", "CYCLE_TIME", real(INT_MAX), "params.cycle_time_ms"});
  flags.add({"--cache-capacity", "CACHE_CAPACITY", whole("N"), "params.cache_capacity"});
  flags.add_toggle({"--hierarchical-allreduce", "--no-hierarchical-allreduce",
                    "HIERARCHICAL_ALLREDUCE", "params.hierarchical_allreduce"});
  flags.add_toggle({"--hierarchical-allgather", "--no-hierarchical-allgather",
                    "HIERARCHICAL_ALLGATHER", "params.hierarchical_allgather"});
  flags.add_toggle(
      {"--torus-allreduce", "--no-torus-allreduce", "TORUS_ALLREDUCE", "params.torus_allreduce"});
  flags.add_toggle({"--autotune", "--no-autotune", "AUTOTUNE", "autotune.enabled"});
  flags.add({"--autotune-log-file", "AUTOTUNE_LOG", text("FILE"), "autotune.log_file"});
  flags.add({"--autotune-warmup-samples", "AUTOTUNE_WARMUP_SAMPLES", whole("N"),
             "autotune.warmup_samples"});
  flags.add({"--autotune-steps-per-sample", "AUTOTUNE_STEPS_PER_SAMPLE", whole("N"),
             "autotune.steps_per_sample"});
  flags.add({"--autotune-bayes-opt-max-samples", "AUTOTUNE_BAYES_OPT_MAX_SAMPLES", whole("N"),
             "autotune.bayes_opt_max_samples"});
  flags.add({"--autotune-gaussian-process-noise", "AUTOTUNE_GAUSSIAN_PROCESS_NOISE", real(1),
             "autotune.gaussian_process_noise"});
  flags.add(
      {"--num-nccl-streams", "NUM_NCCL_STREAMS", whole("N"), "library_options.num_nccl_streams"});
  flags.add({"--gloo-timeout-seconds", "GLOO_TIMEOUT_SECONDS", whole("SECONDS"),
             "library_options.gloo_timeout_seconds"});
}

}  // namespace hvdrun::cli
