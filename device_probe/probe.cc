#include "device_probe/probe.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <memory>

#include "base/error.h"
#include "base/format.h"
#include "base/setting.h"
#include "device_probe/cores.h"
#include "device_probe/pci.h"
#include "device_probe/probe_child.h"
#include "device_probe/vendor_probes.h"

namespace hvdrun::device_probe {
namespace {

/// A folder that stands for / when reading /sys, /proc and /dev.
constexpr const char* kRootVariable = "HVDRUN_PROBE_ROOT";

struct Part {
  const char* name;
  void (*probe_vendor)(const SystemFiles&, HostReport&);
  Library (*probe_library)();
};

constexpr Part kParts[] = {{"NVIDIA", probe_nvidia, nullptr}, {"AMD", probe_amd, nullptr},
                           {"Intel", probe_intel, nullptr},   {"NCCL", nullptr, probe_nccl},
                           {"RCCL", nullptr, probe_rccl},     {"MPI", nullptr, probe_mpi}};

void add_failure(HostReport& report, const Part& part, const std::string& what) {
  if (part.probe_library != nullptr) {
    report.libraries.push_back({part.name, false, "its probe " + what});
  } else {
    report.problems.push_back(sformat("the probe of the {} driver {}", part.name, what));
  }
}

HostReport run_part(const Part& part) {
  HostReport report;
  try {
    if (part.probe_library != nullptr) {
      report.libraries.push_back(part.probe_library());
      return report;
    }
    const SystemFiles files(variable(kRootVariable).value_or(""));
    part.probe_vendor(files, report);
    for (Accelerator& gpu : report.accelerators) {
      gpu.nearby_cpus = parse_cpu_list(pci_attribute(files, gpu.pci_address, "local_cpulist"));
    }
  } catch (const Error& error) {
    add_failure(report, part, std::string("failed: ") + error.what());
  }
  return report;
}

void merge(HostReport& whole, const HostReport& part) {
  const auto append = [](auto& to, const auto& from) {
    to.insert(to.end(), from.begin(), from.end());
  };
  append(whole.accelerators, part.accelerators);
  append(whole.drivers, part.drivers);
  append(whole.problems, part.problems);
  append(whole.notes, part.notes);
  append(whole.libraries, part.libraries);
}

Duration timeout_of(const ProbeOptions& options, HostReport& report) {
  const auto entry = options.environment.find("HVDRUN_PROBE_TIMEOUT");
  if (entry == options.environment.end() || entry->second.empty()) return options.timeout;
  try {
    return read_duration(entry->first, entry->second, 0.001, 86400);
  } catch (const InputError& error) {
    report.problems.push_back(sformat("ignoring {}", error.what()));
    return options.timeout;
  }
}

}  // namespace

Environment current_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text(*entry);
    const size_t equals = text.find('=');
    if (equals == std::string_view::npos) continue;
    environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

SystemFiles system_files_for(const Environment& environment) {
  const auto root = environment.find(kRootVariable);
  return SystemFiles(root != environment.end() ? root->second : "");
}

HostReport probe_host(const ProbeOptions& options) {
  HostReport report{.grant = read_gpu_grant(options.environment)};
  const Duration timeout = timeout_of(options, report);
  const TimePoint started = Clock::now();
  std::vector<std::pair<const Part*, std::unique_ptr<ProbeChild>>> children;
  for (const Part& part : kParts) {
    if (part.probe_library != nullptr && !options.libraries) continue;
    try {
      children.emplace_back(&part, std::make_unique<ProbeChild>(part.name, options.environment));
    } catch (const Error& error) {
      add_failure(report, part, error.what());
    }
  }

  report.cpus = allowed_cpus();
  report.usable_cores = usable_cores(system_files_for(options.environment));

  for (const auto& [part, child] : children) {
    try {
      merge(report, child->answer(started, timeout));
    } catch (const Error& error) {
      add_failure(report, *part, error.what());
    }
  }
  return report;
}

void run_probe_child(int argc, char** argv) {
  if (argc != 3 || std::string_view(argv[1]) != kChildFlag) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_file{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_file);
  // Drivers start helper programs, which must not hold the pipe open.
  fcntl(kAnswerFd, F_SETFD, FD_CLOEXEC);
  for (const Part& part : kParts) {
    if (std::string_view(argv[2]) != part.name) continue;
    // Not exit(): a driver's exit handlers can hang too.
    _exit(write_all(kAnswerFd, wire::encode(run_part(part))) ? 0 : 1);
  }
  _exit(2);
}

}  // namespace hvdrun::device_probe
