#include "cli/commands/survey_analysis.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "cli/commands/gpu_routes.h"
#include "cli/commands/planning.h"
#include "device_probe/device_demand.h"
#include "launcher/hosts/batch_share.h"
#include "launcher/hosts/host_checks.h"
#include "launcher/mpi/tasks.h"
#include "launcher/run/run_job.h"
#include "launcher/spec/port_demand.h"
#include "launcher/spec/start_failure.h"
#include "launcher/spec/wording.h"

namespace hvdrun::cli {
namespace {

using launcher::HostSurvey;
using Machines = std::vector<const HostSurvey*>;

void compare(const Machines& machines, std::string_view trait,
             const std::function<std::string(const protocol::HostReport&)>& value_of,
             Findings& findings) {
  std::map<std::string, std::vector<std::string>> hosts_by_value;
  for (const HostSurvey* host : machines) {
    hosts_by_value[value_of(host->report)].push_back(host->name);
  }
  if (hosts_by_value.size() < 2) return;
  std::vector<Difference::Group> groups;
  groups.reserve(hosts_by_value.size());
  for (auto& [value, hosts] : hosts_by_value) groups.push_back({value, std::move(hosts), true});
  std::stable_sort(groups.begin(), groups.end(),
                   [](const auto& a, const auto& b) { return a.hosts.size() < b.hosts.size(); });
  groups.back().odd = groups.back().hosts.size() == groups[groups.size() - 2].hosts.size();
  findings.differences.push_back({std::string(trait), std::move(groups)});
}

void compare_versions(const Machines& machines, Findings& findings) {
  std::set<std::string> names;
  for (const HostSurvey* host : machines) {
    for (const auto& [name, version] : host->report.versions) names.insert(name);
  }
  for (const std::string& name : names) {
    const auto version_on = [&](const protocol::HostReport& report) {
      const auto found = report.versions.find(name);
      return found == report.versions.end() ? "none" : found->second;
    };
    compare(machines, name + " version", version_on, findings);
  }
}

/// Skips the hosts that lack the folder or the program, since those are reported separately.
void check_scripts_on_hosts(const launcher::JobSpec& job, const Machines& machines,
                            Findings& findings) {
  std::vector<launcher::JobHost> hosts;
  for (const HostSurvey* host : machines) {
    const protocol::HostReport& report = host->report;
    const bool lacks_folder =
        !report.directory_error.empty() && !launcher::directory_refusal(job, report).empty();
    if (lacks_folder || report.program_status != 0) continue;
    hosts.push_back({.name = host->name, .report = report});
  }
  const std::string refusal = launcher::script_refusal(job, hosts);
  if (!refusal.empty()) findings.fail(kBadInputStatus, refusal);
}

void check_each_host(const launcher::JobSpec& job, const Machines& machines, Findings& findings) {
  launcher::HostFacts errors;
  launcher::HostFacts warnings;
  int status = 0;
  for (const HostSurvey* host : machines) {
    const protocol::HostReport& report = host->report;
    const auto error = [&](int code, const std::string& fact) {
      errors.add(host->name, fact);
      status = status != 0 ? status : code;
    };
    if (!report.directory_error.empty()) {
      const std::string fact = "cannot enter the working folder: " + report.directory_error;
      const std::string refusal = launcher::directory_refusal(job, report);
      if (refusal.empty()) {
        warnings.add(host->name, sformat("{}; ranks would run in {}", fact, report.directory));
      } else {
        error(kBadInputStatus, fact + "\n  " + refusal);
      }
    }
    if (report.program_status != 0) {
      error(report.program_status,
            "cannot run the program: " + launcher::program_problem(job, report));
    }
    for (const std::string& line : report.limit_shortfalls) {
      error(kBadInputStatus, line + "\n  " + launcher::kLimitsHint);
    }
    for (const std::string& problem : report.devices.problems) warnings.add(host->name, problem);
    for (const device_probe::Library& library : report.devices.libraries) {
      // The probe tries the usual library names, so it misses an MPI that only mpirun can find.
      if (job.controller == launcher::Controller::kMpi && library.name == "MPI" &&
          !library.loaded) {
        warnings.add(host->name, "--mpi may fail: " + library.detail);
      }
    }
  }
  for (const auto& [fact, names] : errors.groups()) findings.fail(status, names + ": " + fact);
  for (const auto& [fact, names] : warnings.groups())
    findings.warnings.push_back(names + ": " + fact);
}

void check_placement(const launcher::JobSpec& job, const launcher::Survey& survey,
                     const Machines& machines, Findings& findings) try {
  findings.slots = surveyed_slots(job, survey);
  const std::vector<launcher::JobHost> hosts = surveyed_hosts(job, survey);
  for (std::string& warning : launcher::idle_gpu_warnings(job, hosts)) {
    findings.warnings.push_back(std::move(warning));
  }
  std::vector<device_probe::PlannedHost> planned;
  for (const HostSurvey* host : machines) planned.push_back({host->name, 0, host->report.devices});
  for (const auto& place : first_plan(job, findings.slots)) {
    ++planned[place.host].ranks;
  }
  device_probe::require_device(job.device, planned);
  std::vector<int> ranks;
  ranks.reserve(planned.size());
  for (const device_probe::PlannedHost& host : planned) ranks.push_back(host.ranks);
  predict_gpu_routes(hosts, ranks, findings);
  const auto used = std::ranges::count_if(planned, [](const auto& host) { return host.ranks > 0; });
  for (size_t i = 0; i < machines.size(); ++i) {
    launcher::require_enough_ports(job, used, planned[i].name, planned[i].ranks,
                                   machines[i]->report);
  }
} catch (const launcher::StartFailure& failure) {
  findings.fail(failure.status(), failure.what());
} catch (const InputError& error) {
  findings.fail(kBadInputStatus, error.what());
}

void check_controller(const launcher::JobSpec& job, const Machines& machines,
                      Findings& findings) try {
  launcher::Layout layout;
  for (const HostSurvey* host : machines) {
    layout.hosts.push_back({.name = host->name,
                            .report = host->report,
                            .interface = {.ipv6 = contains(host->address, ":")}});
  }
  mpi::choose_controller(job, layout);
} catch (const launcher::StartFailure& failure) {
  findings.fail(failure.status(), failure.what());
} catch (const InputError& error) {
  findings.fail(kBadInputStatus, error.what());
}

}  // namespace

std::vector<std::string> unreached_hosts(const launcher::Survey& survey) {
  launcher::HostFacts causes;
  for (const HostSurvey& host : survey.hosts) {
    if (host.failure.empty()) continue;
    causes.add(host.name, host.failure + (host.hint.empty() ? "" : "\n  " + host.hint));
  }
  std::vector<std::string> messages;
  for (const auto& [cause, names] : causes.groups()) messages.push_back(names + ": " + cause);
  return messages;
}

Findings analyze_survey(const launcher::JobSpec& job, const launcher::Survey& survey) {
  Findings findings;
  Machines machines;
  for (const HostSurvey& host : survey.hosts) {
    if (host.failure.empty() && host.same_as.empty()) machines.push_back(&host);
  }
  for (const std::string& message : unreached_hosts(survey)) {
    findings.fail(launcher::kHostFailureStatus, message);
  }
  if (findings.errors.empty()) check_placement(job, survey, machines, findings);
  if (survey.network_status != 0) findings.fail(survey.network_status, survey.network_failure);
  if (!survey.blocked_outside_range.empty()) {
    findings.warnings.push_back(
        "ports outside --port-range are closed, so NCCL, torch.distributed and Horovod's own Gloo "
        "cannot connect\n  " +
        survey.blocked_outside_range.front());
  }
  check_each_host(job, machines, findings);
  check_scripts_on_hosts(job, machines, findings);
  check_controller(job, machines, findings);
  for (const Trait& trait : all_traits()) compare(machines, trait.name, trait.value, findings);
  compare_versions(machines, findings);
  return findings;
}

}  // namespace hvdrun::cli
