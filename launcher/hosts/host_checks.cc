#include "launcher/hosts/host_checks.h"

#include "base/log.h"
#include "base/text.h"
#include "launcher/hosts/batch_share.h"
#include "launcher/spec/agent_setup.h"
#include "launcher/spec/port_demand.h"
#include "launcher/spec/start_failure.h"
#include "launcher/spec/wording.h"

namespace hvdrun::launcher {
namespace {

void report_leftovers(const Layout& layout) {
  std::vector<std::string> names;
  for (const JobHost& host : layout.hosts) {
    if (host.report.leftovers > 0) names.push_back(host.name);
  }
  if (!names.empty()) announce("ended what an earlier launcher left on " + short_list(names));
}

void check_directory(const JobSpec& spec, const Layout& layout) {
  const bool required = !spec.working_directory.empty();
  HostFacts faults;
  for (const JobHost& host : layout.hosts) {
    const protocol::HostReport& report = host.report;
    if (report.directory_error.empty()) continue;
    faults.add(host.name,
               report.directory_error + (required ? "" : "; running in " + report.directory));
  }
  if (faults.empty()) return;
  const std::string directory = agent_setup(spec, true).directory;
  std::string message;
  for (const auto& [fault, names] : faults.groups()) {
    message += sformat("{}cannot enter {} on {}: {}", message.empty() ? "" : "\n  ", directory,
                       names, fault);
  }
  if (required) throw InputError(message + "\n  --cwd must name a folder that every host has.");
  log_line(LogLevel::kWarning, message);
}

void check_program(const JobSpec& spec, const Layout& layout) {
  HostFacts faults;
  int status = 0;
  for (const JobHost& host : layout.hosts) {
    if (host.report.program_status == 0) continue;
    const std::string& note = host.report.environment_note;
    faults.add(host.name, host.report.program_error + (note.empty() ? "" : "\n  " + note));
    status = std::max(status, host.report.program_status);
  }
  std::string message;
  for (const auto& [fault, names] : faults.groups()) {
    message += sformat("{}cannot run {} on {}: {}", message.empty() ? "" : "\n  ",
                       program_words(spec)[0], names, fault);
  }
  if (status != 0) throw StartFailure(status, message);
}

void check_devices(const JobSpec& spec, const Layout& layout) {
  std::vector<device_probe::PlannedHost> hosts;
  for (const JobHost& host : layout.hosts) {
    hosts.push_back({host.name, host.ranks, host.report.devices});
    if (host.gpus_restricted) hosts.back().report.accelerators = host.gpus;
  }
  device_probe::require_device(spec.device, hosts);
  for (const std::string& warning : device_probe::launch_warnings(spec.device, hosts)) {
    log_line(LogLevel::kWarning, warning);
  }
}

}  // namespace

void check_hosts(const JobSpec& spec, const Layout& layout) {
  report_leftovers(layout);
  check_directory(spec, layout);
  check_program(spec, layout);
  check_devices(spec, layout);
  for (const auto& line : idle_gpu_warnings(spec, layout.hosts)) log_line(LogLevel::kWarning, line);
  for (const JobHost& host : layout.hosts)
    require_enough_ports(spec, layout.hosts.size(), host.name, host.ranks, host.report);
}

}  // namespace hvdrun::launcher
