#include "cli/options/flags.h"

#include <climits>

#include "base/error.h"
#include "base/format.h"
#include "base/shell_words.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "cli/options/host_choice.h"
#include "cli/options/job_commands.h"
#include "cli/options/sync_flags.h"
#include "cli/options/torchrun_flags.h"
#include "cli/options/tuning.h"
#include "discovery/plan/rank_plan.h"

namespace hvdrun::cli {
namespace {

using enum Origin;
using launcher::Controller;
using launcher::JobSpec;

Type<int> rank_count() { return whole_number(1, discovery::kMaxRanks); }
Type<int> port() { return whole_number(1, 65535, "PORT"); }

Type<launcher::PortRange> port_range() {
  return {"LOW-HIGH", [](const Value& value) -> launcher::PortRange {
            const auto [low, high] = read_port_range(value.place, value.text);
            return {low, high};
          }};
}

Type<device_probe::DeviceKind> device_kind() {
  return {"KIND",
          [](const Value& value) { return device_probe::parse_device_kind(lower(value.text)); }};
}

Type<ShownRanks> shown_ranks_type() {
  return {"LIST", [](const Value& value) -> ShownRanks {
            if (value.text == "all") return {};
            if (value.text == "none") return {"none", std::vector<int>()};
            auto ranks = parse_index_list(value.text, discovery::kMaxRanks);
            if (ranks) return {std::string(value.text), std::move(ranks)};
            throw InputError(sformat("{}: expected ranks as in 0,4-7, all or none, not {}",
                                     value.place, in_quotes(value.text)));
          }};
}

/// Text that can be split as a shell would. It is kept as typed.
Type<std::string> shell_words() {
  return {"WORDS", [](const Value& value) {
            shell_split(value.text, value.place);
            return std::string(value.text);
          }};
}

Type<std::vector<std::string>> split_command() {
  return {"COMMAND", [](const Value& value) {
            std::vector<std::string> words = shell_split(value.text, value.place);
            if (words.empty()) throw InputError(sformat("{} needs a command", value.place));
            return words;
          }};
}

Type<std::string> shell_command() {
  return {"COMMAND", [](const Value& value) {
            if (value.text.empty()) throw InputError(sformat("{} needs a command", value.place));
            return std::string(value.text);
          }};
}

Binding rank_variables(JobSpec& job) {
  const auto assign = [&job](std::span<const Value> values) {
    for (const Value& value : values) {
      const size_t equals = value.text.find('=');
      const std::string name(value.text.substr(0, equals));
      if (name.empty() || name.find_first_of(" \t\n") != std::string::npos) {
        throw InputError(sformat("{}: {} is not a variable's name\n  Write NAME=value or NAME.",
                                 value.place, in_quotes(name)));
      }
      if (equals != std::string::npos) {
        job.environment[name] = value.text.substr(equals + 1);
      } else if (job.inherited_environment.contains(name)) {
        job.environment[name] = job.inherited_environment[name];
      } else {
        throw InputError(sformat("{}: {} is not set here\n  Export it, or write NAME=value.",
                                 value.place, in_quotes(name)));
      }
    }
  };
  return {"NAME[=VALUE]", assign, true};
}

/// Joins the comma-separated lists from every occurrence of the flag.
Binding lists_into(std::vector<std::string>& field) {
  const auto assign = [&field](std::span<const Value> values) {
    field.clear();
    for (const Value& value : values) {
      for (const std::string_view entry : split(value.text, ", ")) field.emplace_back(entry);
    }
  };
  return {"LIST", assign, true};
}

Binding cooldown_range(elastic::Options& elastic) {
  const auto assign = [&elastic](std::span<const Value> ends) {
    const int shortest = whole_number(1, INT_MAX).read(ends[0]);
    elastic.shortest_cooldown = std::chrono::seconds(shortest);
    elastic.longest_cooldown = std::chrono::seconds(whole_number(shortest, INT_MAX).read(ends[1]));
  };
  const double shortest = to_seconds(elastic.shortest_cooldown);
  return {.value_names = "MIN MAX",
          .assign = assign,
          .default_text = sformat("{} {}", shortest, to_seconds(elastic.longest_cooldown))};
}

void add_host_flags(Command& command, Options& options) {
  HostOptions& hosts = options.hosts;
  command.start_group("Hosts");
  command.add(kHorovod, "-np --num-proc", into(options.job.num_proc, rank_count()),
              "Start exactly N ranks. Default: one in every slot.", {.name = "-np"});
  command.add(kHorovod, "-H --hosts", into(hosts.list, text("LIST")),
              "Hosts and their slots, as in node1:4,alice@gpu[01-16]:8. A host without a count has "
              "a slot for each GPU. Default: the scheduler's hosts, or else this machine.",
              {.exclusive_group = "hosts"});
  command.add(
      kHorovod, "-hostfile --hostfile", into(hosts.file, text("FILE")),
      "A host on each line, as written for Horovod, Open MPI, MPICH, Intel MPI or DeepSpeed.",
      {.exclusive_group = "hosts"});
  command.add(kHorovod, "--slots-per-host",
              into(hosts.slots, whole_number(1, discovery::kMaxSlots)),
              "The slots of each host that gives no count.", {.exclusive_group = kSlotFlags});
  command.add(kNew, "--include", each_into(hosts.include, text("LIST")),
              "Use only these hosts or GPUs, as in node1,node2:0-3.");
  command.add(kNew, "--exclude", each_into(hosts.exclude, text("LIST")),
              "Leave out these hosts or GPUs, as in node3,'*:7'.");
  command.add(kHorovod, "--start-timeout", into(options.start_timeout, seconds(0)),
              sformat("The time to reach and probe the hosts. Default: $HOROVOD_START_TIMEOUT or "
                      "{}; {} for pods, Slurm's prolog and copies on other nodes.",
                      to_seconds(options.job.start_timeout), to_seconds(kPodStartTimeout)),
              {.variable = "HOROVOD_START_TIMEOUT", .zero_is_unset = true});
}

void add_rank_flags(Command& command, JobSpec& job) {
  using enum launcher::CpuBinding;
  const auto cpu_binding =
      one_of<launcher::CpuBinding>("MODE", {{"none", kNone}, {"gpu", kGpu}, {"cores", kCores}});
  command.start_group("Ranks");
  command.add(
      kNew, "-x --env", rank_variables(job),
      "Set a variable in every rank, or send one that is not forwarded by default. Repeatable.");
  command.add(kNew, "--cwd", into(job.working_directory, text("FOLDER")),
              "Run in this folder; '~' is each host's home. Default: the current one.");
  command.add(
      kNew, "--device", into(job.device, device_kind()),
      "auto, cpu, gpu, cuda, rocm or xpu. A host without that kind fails before any rank starts.");
  command.add(kNew, "--cpu-bind", into(job.binding, cpu_binding),
              "none, gpu (the cores near each rank's GPU) or cores (an equal share). Default: {}.",
              {.exclusive_group = kBindingFlags});
  command.add(kNew, "--grace-time", into(job.grace_time, seconds(0)),
              "The time between asking ranks to stop and killing them. Default: 5 after a failure; "
              "after a signal 30, or as long as the scheduler or pod allows.");
  command.add(kNew, "--host-timeout", into(job.host_timeout, seconds(1)),
              "A host that is silent for this long is lost. Default: {}.");
}

void add_restart_flags(Command& command, launcher::RestartOptions& restarts) {
  command.start_group("Restarts");
  command.add(kShared, "--max-restarts", into(restarts.limit, whole_number(0, INT_MAX)),
              "Start a failed job again, up to N times. Listed hosts that the job does not need "
              "are spares. Default: {}.",
              {.variable = "PET_MAX_RESTARTS"});
  command.add(kNew, "--health-check", into(restarts.health_check, shell_command()),
              "A shell command that runs on each host before each attempt. A host that fails it "
              "is left out.");
  command.add(kNew, "--health-check-timeout", into(restarts.health_check_timeout, seconds(0.1)),
              "A check that takes longer has failed. Default: {}.");
  command.add(kNew, "--standby", sets(restarts.standby, true),
              "Keep a second Python process for each rank, with the slow imports done, for the "
              "next restart.",
              {.is_idle = [](const JobSpec& job) { return job.restarts.limit == 0; },
               .idle_reason = " without --max-restarts"});
}

void add_elastic_flags(Command& command, Options& options) {
  elastic::Options& elastic = options.elastic;
  const FlagExtras elastic_only{.is_idle = [](const JobSpec& job) { return !job.elastic; },
                                .idle_reason = " on a job that is not elastic"};
  const FlagExtras changing_hosts_only{
      .is_idle = [](const JobSpec& job) { return !job.elastic && !job.restarts.discovery; },
      .idle_reason = elastic_only.idle_reason};
  command.start_group("Elastic jobs");
  command.add(kHorovod, "--host-discovery-script", into(elastic.script, shell_command()),
              "A shell command that prints the hosts, as in a hostfile. It is run every second, "
              "and the job follows its list.",
              {.exclusive_group = "hosts"});
  command.add(kHorovod, "--min-np --min-num-proc", into(options.min_size, rank_count()),
              "Go on after a loss while N ranks are left. -np is then the size to start with. "
              "Default: -np.");
  command.add(kHorovod, "--max-np --max-num-proc", into(options.max_size, rank_count()),
              "Grow to N ranks at most.", elastic_only);
  command.add(
      kHorovod, "--elastic-timeout", into(elastic.timeout, seconds(1)),
      "The limit on each wait for hosts or workers. Default: $HOROVOD_ELASTIC_TIMEOUT or {}.",
      {.variable = "HOROVOD_ELASTIC_TIMEOUT",
       .is_idle = changing_hosts_only.is_idle,
       .idle_reason = elastic_only.idle_reason});
  command.add(kHorovod, "--reset-limit", into(elastic.reset_limit, whole_number(0, INT_MAX)),
              "Fail rather than change the ranks over N times.", elastic_only);
  command.add(
      kHorovod, "--blacklist-cooldown-range", cooldown_range(elastic),
      "The seconds before a failed host is tried again, which double each time. Default: {}.",
      changing_hosts_only);
  command.add(kNew, "--discovery-timeout", into(elastic.script_timeout, seconds(0.1)),
              "The limit on one run of the script. Default: {}.", changing_hosts_only);
}

void add_output_flags(Command& command, Options& options) {
  launcher::OutputOptions& output = options.job.output;
  command.start_group("Output");
  command.add(kHorovod, "--output-filename", into(output.directory, text("FOLDER")),
              "Also write each rank's output to FOLDER/rank.N/stdout and stderr.");
  command.add(kHorovod, "-prefix-timestamp --prefix-output-with-timestamp",
              sets(output.timestamps, true), "Put the time before each line.",
              {.exclusive_group = kTimestampFlags});
  command.add(kNew, "--no-prefix", sets(output.prefix, false),
              "Leave out the [0]<stdout>: before each line.");
  command.add(kNew, "--show-ranks", into(options.shown_ranks, shown_ranks_type()),
              "Show only these ranks' output, as in 0,4-7, or none.");
  command.add(kHorovod, "--verbose", sets(options.job.verbose, true),
              "Say what is found on each host, and what is started.");
}

void add_transport_flags(Command& command, Options& options) {
  using enum transport::SshClient;
  const auto client = one_of<transport::SshClient>(
      "CLIENT", {{"auto", kAuto}, {"libssh", kLibssh}, {"program", kProgram}});
  transport::Options& transport = options.job.transport;
  command.start_group("Reaching the hosts");
  command.add(kHorovod, "-p --ssh-port", into(transport.ssh_port, port()),
              "Default: as ssh_config says.");
  command.add(kHorovod, "-i --ssh-identity-file", into(transport.ssh_identity_file, text("FILE")),
              "The private key to log in with.");
  command.add(kNew, "--ssh-option", each_into(transport.ssh_options, text("KEY=VALUE")),
              "An option as for ssh -o. Repeatable.");
  command.add(kNew, "--ssh-client", into(transport.ssh_client, client),
              "auto, libssh, or program for the ssh on the PATH. Default: {}.");
  command.add(kNew, "--connect-timeout", into(transport.connect_timeout, seconds(0.001)),
              "The time for one attempt. Default: {}.");
  command.add(kNew, "--wait-for-hosts", into(options.wait_for_hosts, seconds(0)),
              "Keep trying hosts that are not up yet. Default: 0; the start timeout in an MPIJob.");
  command.add(kNew, "--fan-out", into(transport.fan_out, whole_number(1, discovery::kMaxHosts)),
              "The most connections to set up at once. Default: {}.");
  command.add(kNew, "--remote-exec", into(transport.remote_exec, split_command()),
              "Start agents with this instead of SSH, as in \"kubectl exec {host} --\".");
  command.add(kNew, "--agent-port", into(transport.agent_port, port()),
              "Connect to `hvdrun-agent listen` instead of SSH.");
  command.add(kNew, "--agent-key", into(transport.agent_key_file, text("FILE")),
              "The secret shared with it. Default: ~/.ssh/id_rsa.");
}

void add_network_flags(Command& command, JobSpec& job) {
  command.start_group("Network");
  command.add(kHorovod, "--network-interface --network-interfaces",
              lists_into(job.network.interfaces),
              "Names, patterns and subnets to use, or to avoid after '^', as in "
              "ib*,10.1.0.0/16,^docker0. Repeatable. Default: whichever work.");
  command.add(kNew, "--port-range", into(job.network.ports, port_range()),
              "Listen only on these ports: one for each rank of a host, and two more.");
  command.add(kHorovod, "--tcp", sets(job.mpi.tcp, true), "Keep NCCL off InfiniBand.");
}

void add_controller_flags(Command& command, JobSpec& job) {
  const auto controller =
      one_of<Controller>("NAME", {{"gloo", Controller::kGloo}, {"mpi", Controller::kMpi}});
  const FlagExtras mpi_only{
      .is_idle = [](const JobSpec& job) { return job.controller != Controller::kMpi; },
      .idle_reason = " unless the job uses MPI, which --mpi makes sure of"};
  command.start_group("Gloo or MPI");
  command.add(
      kHorovod, "--gloo", sets(job.controller, Controller::kGloo),
      "Use Gloo between hosts. The default, unless the workers have a Horovod built without it.",
      {.exclusive_group = "controller"});
  command.add(kHorovod, "--mpi", sets(job.controller, Controller::kMpi),
              "Use MPI, started by the mpirun on the workers.",
              {.exclusive_group = "controller",
               .config_key = "controller",
               .config_binding = into(job.controller, controller)});
  command.add(kHorovod, "--mpi-args", into(job.mpi.args, shell_words()),
              "For mpirun, as in --mpi-args=\"-mca a b\".", mpi_only);
  command.add(kHorovod, "--binding-args", into(job.mpi.binding_args, shell_words()),
              "Replaces mpirun's binding options.", mpi_only);
}

void add_information_flags(Command& command, Options& options) {
  command.start_group("Information");
  command.add(kNew, "--dry-run", sets(options.dry_run, true),
              "Print where each rank would run, and start none.");
  command.add(kNew, "--json", sets(options.json, true),
              "Print the result of check, bench or --dry-run as JSON.");
  command.add(kHorovod, "-cb --check-build", sets(options.check_build, true),
              "List the frameworks and back ends that this machine can use.");
  command.add(kHorovod, "-v --version", sets(options.version, true), "Print the version.",
              {.stands_alone = true});
  add_help_flag(command, options);
  command.add(kNew, "--python-call", into(options.python_call, text("FOLDER")), "",
              {.hidden = true});
}

void add_flags_without_effect(Command& command) {
  const Binding nothing{"", [](std::span<const Value>) {}};
  const auto always = [](const JobSpec&) { return true; };
  command.start_group("Accepted, with no effect");
  command.add(kHorovod, "--disable-cache", nothing, "hvdrun checks the hosts on every start.",
              {.is_idle = always, .idle_reason = ": hvdrun keeps no cache of its checks"});
  command.add(
      kHorovod, "--jsrun", nothing, "hvdrun starts ranks itself under LSF too.",
      {.exclusive_group = "controller",
       .is_idle = always,
       .idle_reason = ": hvdrun starts the ranks itself; add --mpi in its place to use MPI"});
}

void add_subcommands(Command& root, Options& options) {
  const auto add = [&](Subcommand which, Command::Description description) -> Command& {
    return root.add_subcommand(std::move(description),
                               [&options, which] { options.subcommand = which; });
  };
  add(Subcommand::kCheck,
      {.name = "check",
       .arguments = "[flags] [program]",
       .summary = "tries the hosts and reports on each, without starting a job.",
       .describes_job = true});
  add(Subcommand::kBench, {.name = "bench",
                           .arguments = "[flags]",
                           .summary = "measures them and names a slow host or link.",
                           .describes_job = true});
  add_job_commands(root, options);
}

constexpr char kExamples[] = R"(Examples:
  hvdrun -np 4 python train.py                     4 ranks on this machine
  hvdrun -np 8 -H node1:4,node2:4 python train.py  4 on each of two hosts
  hvdrun -H 'gpu[01-16]' python train.py           one rank for every GPU
  hvdrun --nproc-per-node 8 train.py               as with torchrun
  hvdrun --mpi --hostfile hosts python train.py    through MPI
  hvdrun --detach --name big python train.py       go on without this terminal
  hvdrun check --hostfile hosts                    are the hosts ready?
  hvdrun --dry-run -np 6 --hostfile hosts          where would each rank run?
)";

constexpr char kNotes[] =
    R"(A flag may be shortened to any unique prefix. Each on/off flag of the runtime
has an opposite, such as --no-autotune or --stall-check.

torchrun's flags may be written with underscores too, and take their defaults
from its PET_ variables. A program that ends in .py is run by Python. If it is
named that way and no flag gives ranks or hosts, a node has one rank, as under
torchrun.

Exit status: that of the first rank to fail, or 128 + its signal; 2 for bad
usage or input; 255 for a host that was unreachable or lost.
)";

}  // namespace

std::unique_ptr<Command> declare_command(Options& options) {
  auto root = std::make_unique<Command>(Command::Description{
      .arguments = "[flags] program [arguments...]",
      .summary = "Starts a program once for each rank, on this machine or on many.",
      .examples = kExamples,
      .notes = sformat("{}\n{}", kJobNotes, kNotes),
      .describes_job = true});
  // The help lists the flags in this order. Nothing else depends on it.
  add_host_flags(*root, options);
  add_join_flags(*root, options.join);
  add_rank_flags(*root, options.job);
  add_sync_flags(*root, options.job);
  add_restart_flags(*root, options.job.restarts);
  add_elastic_flags(*root, options);
  add_output_flags(*root, options);
  add_detach_flags(*root, options);
  add_transport_flags(*root, options);
  add_network_flags(*root, options.job);
  add_controller_flags(*root, options.job);
  add_runtime_flags(*root, options);
  add_information_flags(*root, options);
  add_torchrun_flags(*root, options);
  add_horovod_only_flags(*root, options);
  add_flags_without_effect(*root);
  add_subcommands(*root, options);
  return root;
}

}  // namespace hvdrun::cli
