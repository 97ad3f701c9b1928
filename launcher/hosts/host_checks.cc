#include "launcher/hosts/host_checks.h"

#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "launcher/hosts/batch_share.h"
#include "launcher/spec/agent_setup.h"
#include "launcher/spec/command_needs.h"
#include "launcher/spec/port_demand.h"
#include "launcher/spec/start_failure.h"
#include "launcher/spec/wording.h"
#include "launcher/sync/job_code.h"

namespace hvdrun::launcher {
namespace {

void report_leftovers(const Layout& layout) {
  std::vector<std::string> names;
  for (const JobHost& host : layout.hosts) {
    if (host.report.leftovers > 0) names.push_back(host.name);
  }
  if (!names.empty()) announce("ended what an earlier launcher left on " + short_list(names));
}

/// A name in the launcher's folder that would mean something else, or nothing, on the host.
std::string file_at_stake(const JobSpec& spec, const protocol::HostReport& report) {
  const std::string directory = job_directory(spec);
  std::string named = named_relative_file(program_words(spec), directory);
  if (!named.empty()) return named;
  // The program may import or open files that its command does not name.
  for (const std::string& name : report.directory_entries) {
    if (::access((directory + "/" + name).c_str(), F_OK) == 0) return name;
  }
  return "";
}

void check_directory(const JobSpec& spec, const Layout& layout) {
  HostFacts refusals;
  HostFacts warnings;
  for (const JobHost& host : layout.hosts) {
    const protocol::HostReport& report = host.report;
    if (report.directory_error.empty()) continue;
    if (const std::string refusal = directory_refusal(spec, report); !refusal.empty()) {
      refusals.add(host.name, report.directory_error + "\n  " + refusal);
    } else {
      warnings.add(host.name, report.directory_error + "; running in " + report.directory);
    }
  }
  const auto describe = [&](const HostFacts& faults) {
    std::vector<std::string> lines;
    for (const auto& [fault, names] : faults.groups()) {
      lines.push_back(sformat("cannot enter {} on {}: {}", job_directory(spec), names, fault));
    }
    return join(lines, "\n  ");
  };
  if (!refusals.empty()) throw InputError(describe(refusals));
  if (!warnings.empty()) log_line(LogLevel::kWarning, describe(warnings));
}

void check_limits(const Layout& layout) {
  HostFacts faults;
  for (const JobHost& host : layout.hosts) {
    for (const std::string& line : host.report.limit_shortfalls) faults.add(host.name, line);
  }
  std::string message;
  for (const auto& [fault, names] : faults.groups())
    message += sformat("on {}, {}\n  ", names, fault);
  if (!message.empty()) throw InputError(message + kLimitsHint);
}

void check_program(const JobSpec& spec, const Layout& layout) {
  HostFacts faults;
  int status = 0;
  for (const JobHost& host : layout.hosts) {
    if (host.report.program_status == 0) continue;
    const std::string& note = host.report.environment_note;
    faults.add(host.name, program_problem(spec, host.report) + (note.empty() ? "" : "\n  " + note));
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

std::vector<ScriptCheck::Host> reports_of(const std::vector<JobHost>& hosts) {
  std::vector<ScriptCheck::Host> reports;
  reports.reserve(hosts.size());
  for (const JobHost& host : hosts) reports.push_back({host.name, &host.report});
  return reports;
}

}  // namespace

std::string script_refusal(const JobSpec& spec, const std::vector<JobHost>& hosts) {
  return spec.code ? spec.code->scripts().refusal(reports_of(hosts)) : "";
}

void follow_scripts(const JobSpec& spec, const std::vector<JobHost>& hosts) {
  if (spec.code) spec.code->scripts().follow(reports_of(hosts));
}

std::string program_problem(const JobSpec& spec, const protocol::HostReport& report) {
  const std::string advice =
      spec.code ? spec.code->scripts().advice_for_program({"", &report}) : "";
  return report.program_error + (advice.empty() ? "" : "\n  " + advice);
}

std::string directory_refusal(const JobSpec& spec, const protocol::HostReport& report) {
  if (spec.sync.enabled) return "--cwd must name a folder that --sync sends.";
  if (!spec.working_directory.empty()) return "--cwd must name a folder that every host has.";
  const std::string file = expects_launchers_files(spec) ? file_at_stake(spec, report) : "";
  if (file.empty()) return "";
  return sformat(
      "Ranks would run in {}, where {} is not the launcher's. Send the folder with --sync, share "
      "it, or name another with --cwd; --cwd '~' is each host's home.",
      report.directory, in_quotes(file));
}

void check_hosts(const JobSpec& spec, const Layout& layout) {
  report_leftovers(layout);
  check_directory(spec, layout);
  check_program(spec, layout);
  if (const std::string refusal = script_refusal(spec, layout.hosts); !refusal.empty()) {
    throw InputError(refusal);
  }
  check_limits(layout);
  check_devices(spec, layout);
  for (const auto& line : idle_gpu_warnings(spec, layout.hosts)) log_line(LogLevel::kWarning, line);
  for (const JobHost& host : layout.hosts)
    require_enough_ports(spec, layout.hosts.size(), host.name, host.ranks, host.report);
}

}  // namespace hvdrun::launcher
