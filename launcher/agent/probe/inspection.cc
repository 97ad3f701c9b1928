#include "launcher/agent/probe/inspection.h"

#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "base/format.h"
#include "base/paths.h"
#include "device_probe/cores.h"
#include "device_probe/host_identity.h"
#include "device_probe/probe.h"
#include "device_probe/system_files.h"
#include "launcher/agent/mpi/installation.h"
#include "launcher/agent/network/ports.h"
#include "launcher/agent/probe/container.h"
#include "launcher/agent/probe/nccl_config.h"
#include "launcher/agent/probe/python_versions.h"
#include "launcher/agent/processes/program_fault.h"
#include "launcher/protocol/account.h"
#include "launcher/protocol/sync/fingerprint.h"

namespace hvdrun::agent {
namespace {

using protocol::HostReport;

std::string with_home(const std::string& directory) {
  if (!directory.starts_with('~')) return directory;
  const char* home = std::getenv("HOME");
  return (home ? home : transport::local_account().home) + directory.substr(1);
}

void enter_directory(const std::string& wanted, const std::string& fallback, HostReport& report) {
  report.directory = wanted.empty() ? fallback : with_home(wanted);
  if (::chdir(report.directory.c_str()) == 0) return;
  report.directory_error = errno_text();
  report.directory = fallback;
  if (::chdir(fallback.c_str()) != 0) throw_errno("cannot enter " + fallback);
  report.directory_entries = expand_glob("*");
}

void check_program(const std::string& program, const protocol::Environment& variables,
                   HostReport& report) {
  const auto [path, fault] = look_up_program(program, variables);
  if (fault) {
    report.program_status = fault->status;
    report.program_error = fault->reason;
  } else {
    report.program_path = path.starts_with('/') ? path : report.directory + "/" + path;
  }
}

/// Without the launcher's Python environment, PATH would lead to some other Python.
void check_python_environment(const protocol::Setup& setup, const protocol::Environment& variables,
                              HostReport& report) {
  for (const auto& [name, expected] : setup.environment_programs) {
    const std::string found = look_up_program(name, variables).path;
    if (found == expected) continue;
    const auto fault = look_up_program(expected, variables).fault;
    report.program_status = 127;
    report.program_error = sformat(
        "{} is {} on the launcher, but {} here{}\n"
        "  Install that environment at the same path there, or choose another: give the "
        "program's full path, or --env PATH=...",
        name, expected, found.empty() ? "is not on PATH" : found,
        fault ? " (" + fault->reason + ")" : "");
    return;
  }
}

}  // namespace

HostReport inspect_host(const protocol::Setup& setup, const HostEnvironment& host) {
  HostReport report;
  char text[PATH_MAX + 1] = {};
  if (::readlink("/proc/self/exe", text, PATH_MAX) > 0) report.agent_path = text;
  if (::gethostname(text, PATH_MAX) == 0) report.hostname = text;
  report.identity = device_probe::host_identity();

  report.environment_note = host.note;
  if (!setup.launcher_id.empty())
    report.leftovers = end_leftovers(
        setup.launcher_id, from_seconds(std::min(setup.grace_seconds, setup.probe_seconds / 2)));

  enter_directory(setup.directory, host.fallback_directory, report);
  if (!setup.program.empty()) check_program(setup.program, host.variables, report);
  check_python_environment(setup, host.variables, report);
  report.scripts = sync::fingerprints(setup.scripts, report.directory);
  report.mpirun = mpi::find_mpirun(report.program_path, host.variables);
  report.mpi_only_horovod = mpi::has_mpi_only_horovod(report.program_path, host.variables);

  const std::string python = mpi::find_python(report.program_path, host.variables);
  if (setup.probe_libraries) {
    // The launcher allows ten seconds beyond the deadline of the device probe.
    report.versions = python_versions(python, host.variables, std::chrono::seconds(8));
  }
  report.devices = device_probe::probe_host({.environment = host.variables,
                                             .timeout = from_seconds(setup.probe_seconds),
                                             .libraries = setup.probe_libraries,
                                             .python = python});
  report.nccl_interface_file =
      nccl_file_setting("NCCL_SOCKET_IFNAME", host.variables, report.devices);
  const device_probe::SystemFiles files = device_probe::system_files_for(host.variables);
  report.cores = device_probe::group_by_core(files, report.devices.cpus);
  report.limit_shortfalls =
      protocol::limit_shortfalls(host.limits, !files.list("/sys/class/infiniband").empty());
  report.interfaces = device_probe::list_interfaces();
  report.free_ports = find_free_ports(kPortsForRanks, setup.ports);
  if (setup.ports) report.port_counts = count_free_ports(*setup.ports);
  return report;
}

}  // namespace hvdrun::agent
