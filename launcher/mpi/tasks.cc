#include "launcher/mpi/tasks.h"

#include <algorithm>
#include <cmath>
#include <csignal>

#include "base/format.h"
#include "base/shell_words.h"
#include "base/text.h"
#include "launcher/protocol/mpi_plan.h"
#include "launcher/spec/grace.h"
#include "launcher/spec/start_failure.h"

namespace hvdrun::mpi {
namespace {

using launcher::Controller;
using launcher::JobHost;
using launcher::JobSpec;
using launcher::Layout;

constexpr int kCommandNotFound = 127;

template <typename Predicate>
std::vector<std::string> names_where(const Layout& layout, Predicate holds) {
  std::vector<std::string> names;
  for (const JobHost& host : layout.hosts) {
    if (holds(host)) names.push_back(host.name);
  }
  return names;
}

HostPlan plan_for(const JobSpec& spec, const JobHost& host, int first_rank) {
  const auto ports = spec.network.ports.value_or(protocol::PortRange{});
  return {
      .folder = host.report.scratch_directory,
      .program = host.report.program_path,
      .network = {host.interface.address, host.interface.name, ports.low, ports.high, spec.mpi.tcp},
      .first_rank = first_rank,
      .slots = host.ranks,
      .start_seconds = static_cast<int>(std::ceil(to_seconds(spec.start_timeout))),
      .grace_seconds = to_seconds(launcher::grace_of(spec).after_failure)};
}

/// The helper on the first host is mpirun, and the others are its daemons.
class Mpirun : public launcher::StartMethod {
 public:
  [[nodiscard]] ExitMeaning interpret(const protocol::Exit& exit) const override {
    constexpr auto kMpirun = protocol::ProcessId::helper(0);
    if (exit.id.is_rank()) {
      if (exit.signal == SIGPIPE) return {true, kMpirun};
      if (exit.signal != SIGIO) return {};
      return {true, kMpirun, "was ended by MPI; another rank may have left without MPI_Finalize"};
    }
    // mpirun fails whenever a rank does. A daemon gives up when mpirun does, which alone knows the
    // code of an MPI_Abort.
    return exit.id != kMpirun && exit.status() < 128 ? ExitMeaning{true, kMpirun}
                                                     : ExitMeaning{true};
  }

  [[nodiscard]] std::string helper_name(int index) const override {
    return index == 0 ? "mpirun" : "MPI's daemon";
  }

  void filter_helper_output(std::string& bytes) const override { drop_harmless_warning(bytes); }
};

}  // namespace

Controller choose_controller(const JobSpec& spec, const Layout& layout) {
  const auto without_gloo =
      names_where(layout, [](const JobHost& host) { return host.report.mpi_only_horovod; });
  if (spec.controller == Controller::kGloo ||
      (spec.controller == Controller::kAuto && without_gloo.empty())) {
    return Controller::kGloo;
  }
  const auto without_mpirun =
      names_where(layout, [](const JobHost& host) { return host.report.mpirun.empty(); });
  if (!without_mpirun.empty()) {
    throw launcher::StartFailure(
        kCommandNotFound,
        sformat("{} needs mpirun, which is not on the PATH of {}\n"
                "  Install Open MPI, MPICH or Intel MPI there. HVDRUN_MPIRUN, if set, must name "
                "its mpirun.",
                spec.controller == Controller::kMpi ? "--mpi" : "a Horovod built without Gloo",
                short_list(without_mpirun)));
  }
  if (std::ranges::any_of(layout.hosts, [](const JobHost& host) { return host.interface.ipv6; })) {
    throw InputError(
        "MPI needs IPv4 between the hosts, but only IPv6 connects them\n"
        "  Choose another network with --network-interface, or use --gloo.");
  }
  return Controller::kMpi;
}

const launcher::StartMethod& start_through_mpirun(const JobSpec& spec, const Layout& layout,
                                                  std::vector<launcher::SpawnTask>& tasks) {
  std::vector<HostPlan> plans;
  int first_rank = 0;
  for (const JobHost& host : layout.hosts) {
    plans.push_back(plan_for(spec, host, first_rank));
    first_rank += host.ranks;
  }
  for (auto& [host, spawn] : tasks) {
    spawn.command.insert(spawn.command.begin(), {layout.hosts[host].report.agent_path, "mpi-rank"});
    spawn.variables[kPlanVariable] = to_text(plans[host]);
    spawn.needs_scratch = true;
  }

  HostPlan& first = plans.front();
  for (const HostPlan& plan : plans) first.hosts.push_back({plan.network.address, plan.slots});
  first.binding_args = shell_split(spec.mpi.binding_args, "--binding-args");
  first.user_args = shell_split(spec.mpi.args, "--mpi-args");
  for (int host = 0; host < std::ssize(plans); ++host) {
    tasks.push_back({host,
                     {.id = protocol::ProcessId::helper(host),
                      .command = {layout.hosts[host].report.agent_path, "mpi-host"},
                      .variables = {{kPlanVariable, to_text(plans[host])}},
                      .needs_scratch = true}});
  }
  static const Mpirun method;
  return method;
}

}  // namespace hvdrun::mpi
