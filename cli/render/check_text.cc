#include "cli/render/check_text.h"

#include <set>

#include "base/format.h"
#include "base/text.h"
#include "cli/render/table.h"
#include "launcher/spec/wording.h"

namespace hvdrun::cli {
namespace {

using launcher::HostSurvey;
/// Host and trait.
using DifferingCells = std::set<std::pair<std::string, std::string>>;

Row host_row(const HostSurvey& host, const DifferingCells& differing) {
  if (!host.failure.empty()) return {host.name, "FAILED"};
  if (!host.same_as.empty()) return {host.name, "the same machine as " + host.same_as};
  const auto cell = [&](const char* trait, const std::string& text) {
    return differing.contains({host.name, trait}) ? text + " *" : text;
  };
  std::vector<std::string> usable;
  for (const device_probe::Library& library : back_ends(host.report)) {
    if (library.loaded) usable.push_back(library.name);
  }
  return {host.name,
          sformat("{} {:.0f} ms", host.transport, 1000 * to_seconds(host.connect_time)),
          cell("devices", devices_text(host.report)),
          cell("driver", driver_text(host.report)),
          cell("cores", std::to_string(host.report.devices.usable_cores)),
          host.address.empty() ? "none" : sformat("{} {}", host.address, host.interface),
          cell("back ends", join(usable, " "))};
}

std::string host_table(const launcher::Survey& survey, const Findings& findings) {
  DifferingCells differing;
  for (const Difference& difference : findings.differences) {
    for (const Difference::Group& group : difference.groups) {
      if (!group.odd) continue;
      for (const std::string& host : group.hosts) differing.emplace(host, difference.trait);
    }
  }
  std::vector<Row> rows = {
      {"HOST", "REACHED", "DEVICES", "DRIVER", "CORES", "ADDRESS", "BACK ENDS"}};
  for (const HostSurvey& host : survey.hosts) rows.push_back(host_row(host, differing));
  return table_text(rows);
}

std::string difference_text(const Difference& difference) {
  std::vector<Row> rows;
  rows.reserve(difference.groups.size());
  for (const Difference::Group& group : difference.groups) {
    rows.push_back({(group.odd ? "  * " : "    ") + short_list(group.hosts), group.value});
  }
  return sformat("The hosts differ in their {}:\n{}", difference.trait, table_text(rows));
}

std::string route_text(const GpuRoute& route) {
  return route.reason.empty() ? sformat("{} {}", route.way, route.version)
                              : sformat("{}, because {}", route.way, route.reason);
}

/// The job's route, then the route within each host unless all of those equal the job's.
std::string routes_text(const launcher::Survey& survey, const Findings& findings) {
  const std::string whole = findings.gpu_route ? route_text(*findings.gpu_route) : "";
  std::string text = whole.empty() ? "" : sformat("GPU tensors: {}\n", whole);
  launcher::HostFacts routes;
  bool differs = false;
  for (const HostSurvey& host : survey.hosts) {
    const auto route = findings.host_gpu_routes.find(host.name);
    if (route == findings.host_gpu_routes.end() || !host.same_as.empty()) continue;
    routes.add(host.name, route_text(route->second));
    differs |= route_text(route->second) != whole;
  }
  if (!differs || findings.slots.size() == 1) return text;
  if (text.empty()) text = "GPU tensors:\n";
  for (const auto& [route, names] : routes.groups()) {
    text += sformat("  within {}: {}\n", names, route);
  }
  return text;
}

/// Why a back end is missing; for a vendor's library, only where there are GPUs, unless verbose.
std::string missing_back_ends(const launcher::Survey& survey, bool verbose) {
  launcher::HostFacts facts;
  for (const HostSurvey& host : survey.hosts) {
    if (!host.failure.empty() || !host.same_as.empty()) continue;
    std::set<std::string> wanted = {"MPI"};
    for (const auto& gpu : host.report.devices.accelerators) {
      if (gpu.vendor == device_probe::Vendor::kNvidia) wanted.insert("NCCL");
      if (gpu.vendor == device_probe::Vendor::kAmd) wanted.insert("RCCL");
    }
    for (const device_probe::Library& library : back_ends(host.report)) {
      if (library.loaded || !(verbose || wanted.contains(library.name))) continue;
      facts.add(host.name, sformat("no {}: {}", library.name, library.detail));
    }
    for (const std::string& note : host.report.devices.notes) facts.add(host.name, note);
  }
  std::string text;
  for (const auto& [fact, names] : facts.groups()) text += sformat("note: {}: {}\n", names, fact);
  return text;
}

std::string conclusion_text(const Findings& findings) {
  if (findings.status != 0) return "Not ready.\n";
  size_t slots = 0;
  for (const discovery::HostSlots& host : findings.slots) slots += host.slots;
  return sformat("Ready: {} on {}.\n", count_of(slots, "slot"),
                 count_of(findings.slots.size(), "host"));
}

}  // namespace

std::string check_text(const launcher::Survey& survey, const Findings& findings, bool verbose) {
  std::string text = host_table(survey, findings) + '\n';
  for (const Difference& difference : findings.differences) text += difference_text(difference);
  text += routes_text(survey, findings);
  text += missing_back_ends(survey, verbose);
  for (const std::string& warning : findings.warnings) text += sformat("warning: {}\n", warning);
  for (const std::string& error : findings.errors) text += sformat("error: {}\n", error);
  return text + conclusion_text(findings);
}

}  // namespace hvdrun::cli
