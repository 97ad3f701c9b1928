#include "cli/options/torchrun_flags.h"

#include <cctype>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "cli/options/torchrun_values.h"

namespace hvdrun::cli {
namespace {

using enum Origin;

/// Adds a flag whose default comes from a variable, as PET_LOG_DIR does for --log-dir.
void add_with_variable(Command& command, std::string_view spellings, Binding binding,
                       std::string help, FlagExtras extras = {}) {
  extras.variable = "PET_";
  for (const unsigned char c : spellings.substr(spellings.find("--") + 2)) {
    extras.variable += c == '-' ? '_' : static_cast<char>(std::toupper(c));
  }
  command.add(kTorchrun, spellings, std::move(binding), std::move(help), std::move(extras));
}

/// Checks the value, and drops it.
template <typename T>
Binding checks(const Type<T>& type) {
  return {type.name, [read = type.read](auto values) { read(values.back()); }};
}

FlagExtras never_applies(std::string reason) {
  return {.is_idle = [](const launcher::JobSpec&) { return true; },
          .idle_reason = ": " + std::move(reason)};
}

void add_program_flags(Command& command, Options& options) {
  using enum launcher::CpuBinding;
  const auto numa_binding = one_of<launcher::CpuBinding>(
      "MODE",
      {{"node", kNearGpu}, {"socket", kNearGpu}, {"exclusive", kGpu}, {"core-complex", kGpu}});
  launcher::TorchrunOptions& torchrun = options.job.torchrun;
  command.start_group("As in torchrun: ranks");
  command.add(kTorchrun, "--nproc-per-node", into(options.hosts.ranks_per_host, ranks_per_host()),
              "The ranks on each host, whatever its slots: a number, gpu, xpu, cpu, or auto for "
              "GPUs or else CPUs.",
              {.exclusive_group = kSlotFlags});
  add_with_variable(command, "-m --module", sets(options.program.module, true),
                    "The program is a Python module.");
  add_with_variable(command, "--no-python", sets(options.program.no_python, true),
                    "Run the program itself, even if it is a Python script.");
  add_with_variable(command, "--run-path", sets(options.program.run_path, true),
                    "The program is a Python script, whatever its name.");
  add_with_variable(command, "--role", into(torchrun.role, text("NAME")),
                    "The ROLE_NAME of the ranks. Default: default.");
  add_with_variable(command, "--virtual-local-rank", sets(torchrun.virtual_local_rank, true),
                    "Show each rank only its own GPU, and set its LOCAL_RANK to 0.");
  command.add(kTorchrun, "--numa-binding", into(options.job.binding, numa_binding),
              "node or socket for all cores near each rank's GPU; exclusive or core-complex for a "
              "share of them.",
              {.exclusive_group = kBindingFlags});
  add_with_variable(command, "--shutdown-timeout", into(options.shutdown_timeout, seconds(0)),
                    "The same as --grace-time.");
  add_with_variable(command, "--signals-to-handle", checks(handled_signals()),
                    "Any of SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1 and SIGUSR2, all of which "
                    "hvdrun handles anyway.");
}

void add_log_flags(Command& command, launcher::TorchrunLogOptions& logs) {
  command.start_group("As in torchrun: logs");
  add_with_variable(command, "--log-dir", into(logs.directory, text("FOLDER")),
                    "Where the files of the next flags go, on this machine. Default: a temporary "
                    "folder.");
  add_with_variable(command, "-r --redirects", into(logs.redirects, stream_choice()),
                    "Send streams to files and not to the terminal: 1 for stdout, 2 for stderr, 3 "
                    "for both, or by local rank, as in 0:1,1:3.");
  add_with_variable(command, "-t --tee", into(logs.tee, stream_choice()),
                    "Send these streams both to files and to the terminal.");
  add_with_variable(command, "--local-ranks-filter", into(logs.shown_local_ranks, local_ranks()),
                    "Show only the output of these local ranks, as in 0,1.");
  add_with_variable(command, "--log-line-prefix-template", into(logs.prefix_template, text("TEXT")),
                    "Goes before each line that --tee shows. It may hold ${role_name}, "
                    "${local_rank}, ${rank} and ${hostname}.");
  add_with_variable(command, "--duplicate-stdout-filters", into(logs.stdout_filters, phrases()),
                    "Copy the lines of stdout that --tee shows to filtered_stdout.log, if they "
                    "contain one of these.");
  add_with_variable(command, "--duplicate-stderr-filters", into(logs.stderr_filters, phrases()),
                    "The same for stderr.");
}

Binding refused_unless(std::string allowed, std::string reason) {
  return {"NAME", [allowed = std::move(allowed), reason = std::move(reason)](auto values) {
            const Value& value = values.back();
            if (!allowed.empty() && value.text == allowed) return;
            throw InputError(sformat("{} {}: {}", value.place, in_quotes(value.text), reason));
          }};
}

void add_torchrun_flags_without_effect(Command& command) {
  command.start_group("As in torchrun: accepted, with no effect");
  command.add(kTorchrun, "--monitor-interval", checks(seconds(0)),
              "hvdrun notices at once when a rank ends.",
              never_applies("hvdrun notices at once when a rank ends"));
  command.add(kTorchrun, "--start-method",
              checks(one_of<int>("METHOD", {{"spawn", 0}, {"fork", 1}, {"forkserver", 2}})),
              "Each rank is a new process.", never_applies("each rank is a new process"));
  command.add(kTorchrun, "--exit-barrier-timeout", checks(seconds(0)),
              "hvdrun waits for every rank.", never_applies("hvdrun waits for every rank"));
  command.add(kTorchrun, "--event-log-handler", checks(text("NAME")),
              "hvdrun has none of torchrun's events to log.",
              never_applies("hvdrun has none of torchrun's events to log"));
  command.add(kTorchrun, "--logs-specs",
              refused_unless("default",
                             "hvdrun runs no Python, so it cannot load this plug-in\n  Leave the "
                             "flag out to get torchrun's default files."),
              "Only default is accepted.");
  command.add(kTorchrun, "--print-completion",
              refused_unless("",
                             "hvdrun's completions for bash, zsh and fish are installed with it, "
                             "in the share folder"),
              "", {.hidden = true});
}

}  // namespace

void add_join_flags(Command& command, JoinFlags& join) {
  command.start_group("Nodes, as in torchrun");
  command.add(kShared, "--nnodes", into(join.nodes, node_count()),
              "The job has N nodes, or MIN:MAX. With hosts, this command starts them all. "
              "Without, it runs on each, and its copies make one job. Default: $PET_NNODES, or "
              "srun's tasks.");
  command.add(kTorchrun, "--standalone", sets(join.standalone, true),
              "This command is the only copy, whatever endpoint is given.");
  command.add(kShared, "--node-rank", into(join.node_rank, node_rank()),
              "This node's number. Node 0 leads. Without numbers, the endpoint's host does.");
  command.add(kShared, "--rdzv-endpoint", into(join.endpoint, endpoint()),
              "Where the leading node listens for the others.");
  command.add(kShared, "--rdzv-id", into(join.id, text("ID")),
              "Only copies with the same id join each other. Ranks get it as TORCHELASTIC_RUN_ID.");
  command.add(kTorchrun, "--rdzv-backend", into(join.backend, rendezvous_backend()),
              "static, or c10d, which ignores --node-rank.");
  command.add(kTorchrun, "--rdzv-conf", into(join.config, rendezvous_config()),
              "join_timeout, timeout, last_call_timeout and is_host, as in join_timeout=900.");
  command.add(kTorchrun, "--master-addr", into(join.master, endpoint_host()),
              "The endpoint's host, and the ranks' MASTER_ADDR.");
  command.add(kTorchrun, "--master-port", into(join.master_port, port_or_zero()),
              "The endpoint's port, or the ranks' MASTER_PORT if this is the only copy.");
  command.add(kTorchrun, "--local-addr", into(join.local_address, endpoint_host()),
              "The ranks' MASTER_ADDR, if this node has rank 0.");
}

void add_torchrun_flags(Command& command, Options& options) {
  add_program_flags(command, options);
  add_log_flags(command, options.job.torchrun.logs);
  add_torchrun_flags_without_effect(command);
}

}  // namespace hvdrun::cli
