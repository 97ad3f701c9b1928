#include "launcher/agent/probe/inspection.h"

#include <sys/stat.h>
#include <unistd.h>

#include <climits>

#include "base/format.h"
#include "base/text.h"
#include "device_probe/host_identity.h"
#include "device_probe/probe.h"
#include "device_probe/system_files.h"
#include "launcher/agent/mpi/installation.h"
#include "launcher/agent/network/ports.h"
#include "launcher/agent/probe/container.h"

namespace hvdrun::agent {
namespace {

using protocol::HostReport;

void enter_directory(const std::string& wanted, const std::string& fallback, HostReport& report) {
  report.directory = wanted.empty() ? fallback : wanted;
  if (::chdir(report.directory.c_str()) == 0) return;
  report.directory_error = errno_text();
  report.directory = fallback;
  if (::chdir(fallback.c_str()) != 0) throw_errno("cannot enter " + fallback);
}

/// 0, or the errno that running it would give.
int run_error(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return ENOENT;
  if (S_ISDIR(status.st_mode)) return EISDIR;
  return ::access(path.c_str(), X_OK) == 0 ? 0 : EACCES;
}

/// For a program that was not found.
std::string likely_fix(const std::string& program) {
  const int error = run_error(program);
  if (error == 0) return "; for the file in this folder, write ./" + program;
  if (error == EACCES)
    return sformat("; name its interpreter, as in: {} {}",
                   program.ends_with(".sh") ? "bash" : "python", program);
  if (program.find(' ') != std::string::npos) return "; leave out the quotes, or use sh -c";
  return "";
}

void find_program(const std::string& program, const protocol::Environment& variables,
                  HostReport& report) {
  const bool has_folder = program.find('/') != std::string::npos;
  const auto path = variables.find("PATH");
  std::vector<std::string> candidates{program};
  if (!has_folder) {
    candidates = split_at(path != variables.end() ? path->second : "/bin:/usr/bin", ':');
    for (std::string& folder : candidates) folder = (folder.empty() ? "." : folder) + "/" + program;
  }
  report.program_status = 127;
  report.program_error = has_folder ? "there is no such file" : "it is not in any folder on PATH";
  report.program_error += likely_fix(program);
  for (const std::string& candidate : candidates) {
    const int error = run_error(candidate);
    if (error == 0) {
      report.program_path = candidate[0] == '/' ? candidate : report.directory + "/" + candidate;
      report.program_status = 0;
      return report.program_error.clear();
    }
    if (error == ENOENT || (error == EISDIR && !has_folder)) continue;
    report.program_status = 126;
    report.program_error =
        error == EISDIR ? "it is a folder"
                        : candidate + " is not executable; chmod +x it, or name its interpreter";
  }
}

std::vector<std::vector<int>> group_by_core(const std::vector<int>& cpus) {
  const device_probe::SystemFiles files;
  std::map<std::pair<int64_t, int>, std::vector<int>> by_place;
  for (const int cpu : cpus) {
    const std::string folder = sformat("/sys/devices/system/cpu/cpu{}/topology/", cpu);
    const auto socket = parse_integer(files.text(folder + "physical_package_id"));
    const auto siblings = device_probe::parse_cpu_list(files.text(folder + "thread_siblings_list"));
    by_place[{socket.value_or(0), siblings.empty() ? cpu : siblings[0]}].push_back(cpu);
  }
  std::vector<std::vector<int>> cores;
  cores.reserve(by_place.size());
  for (auto& [place, threads] : by_place) cores.push_back(std::move(threads));
  return cores;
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
  if (!setup.program.empty()) find_program(setup.program, host.variables, report);
  report.mpirun = mpi::find_mpirun(report.program_path, host.variables);
  report.mpi_only_horovod = mpi::has_mpi_only_horovod(report.program_path, host.variables);

  report.devices = device_probe::probe_host({.environment = host.variables,
                                             .timeout = from_seconds(setup.probe_seconds),
                                             .libraries = setup.probe_libraries});
  report.cores = group_by_core(report.devices.cpus);
  report.interfaces = device_probe::list_interfaces();
  report.free_ports = find_free_ports(2, setup.ports);
  if (setup.ports) report.port_counts = count_free_ports(*setup.ports);
  return report;
}

}  // namespace hvdrun::agent
