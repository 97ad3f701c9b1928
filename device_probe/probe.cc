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
#include "base/text.h"
#include "device_probe/cores.h"
#include "device_probe/gpu_route.h"
#include "device_probe/pci.h"
#include "device_probe/probe_child.h"
#include "device_probe/vendor_probes.h"

namespace hvdrun::device_probe {
namespace {

/// A folder that stands for / when reading /sys, /proc and /dev.
constexpr const char* kRootVariable = "HVDRUN_PROBE_ROOT";

/// What one child process probes.
struct Part {
  enum Kind : uint8_t { kDriver, kCollectives, kCompiler, kMpi };
  const char* name;
  Kind kind;
  Vendor vendor = Vendor::kNvidia;
};

constexpr Part kParts[] = {
    {"NVIDIA", Part::kDriver, Vendor::kNvidia}, {"AMD", Part::kDriver, Vendor::kAmd},
    {"Intel", Part::kDriver, Vendor::kIntel},   {"NCCL", Part::kCollectives, Vendor::kNvidia},
    {"RCCL", Part::kCollectives, Vendor::kAmd}, {"NVRTC", Part::kCompiler, Vendor::kNvidia},
    {"hipRTC", Part::kCompiler, Vendor::kAmd},  {"MPI", Part::kMpi}};

void add_failure(HostReport& report, const Part& part, const std::string& what) {
  if (part.kind == Part::kDriver) {
    report.problems.push_back(sformat("the probe of the {} driver {}", part.name, what));
  } else if (part.kind == Part::kCompiler) {
    report.kernel_faults.push_back(
        {part.vendor, "", sformat("the probe of {} {}", part.name, what)});
  } else {
    report.libraries.push_back({part.name, false, "its probe " + what});
  }
}

void probe_driver(Vendor vendor, HostReport& report) {
  const SystemFiles files(variable(kRootVariable).value_or(""));
  if (vendor == Vendor::kNvidia) probe_nvidia(files, report);
  if (vendor == Vendor::kAmd) probe_amd(files, report);
  if (vendor == Vendor::kIntel) probe_intel(files, report);
  for (Accelerator& gpu : report.accelerators) {
    gpu.nearby_cpus = parse_cpu_list(pci_attribute(files, gpu.pci_address, "local_cpulist"));
  }
}

HostReport run_part(const Part& part, const std::vector<std::string>& packages) {
  HostReport report;
  try {
    switch (part.kind) {
      case Part::kDriver:
        probe_driver(part.vendor, report);
        break;
      case Part::kCollectives:
        report.libraries.push_back(probe_collectives(part.vendor, packages));
        break;
      case Part::kCompiler: {
        // All children run at once, so this one finds the GPUs for itself.
        HostReport found;
        probe_driver(part.vendor, found);
        report.kernel_faults = probe_compiler(part.vendor, found.accelerators, packages);
        break;
      }
      case Part::kMpi:
        report.libraries.push_back(probe_mpi());
        break;
    }
  } catch (const Error& error) {
    add_failure(report, part, std::string("failed: ") + error.what());
  }
  return report;
}

/// Whether the host lacks the device files of this vendor's kernel driver. /dev/dxg is WSL's.
/// Always false for NVIDIA, whose library creates its device files when it is used.
bool lacks_device_files(Vendor vendor, const Environment& environment) {
  const auto root = environment.find(kRootVariable);
  const auto lacks = [&](const char* path) {
    const std::string file = (root != environment.end() ? root->second : "") + path;
    return ::access(file.c_str(), F_OK) != 0 && errno == ENOENT;
  };
  if (vendor == Vendor::kAmd) return lacks("/dev/kfd");
  return vendor == Vendor::kIntel && lacks("/dev/dri") && lacks("/dev/dxg");
}

/// Only Python itself knows where it imports from, given shims, .pth files and PYTHONPATH.
std::vector<std::string> package_folders(const ProbeOptions& options, Duration timeout,
                                         HostReport& report) {
  if (options.python.empty()) return {};
  const std::string code =
      sformat("import os, sys; os.write({}, b'\\0'.join(map(os.fsencode, sys.path)))", kAnswerFd);
  try {
    ProbeChild python(options.python, {options.python, "-c", code}, options.environment);
    return split_copy(python.answer(Clock::now(), timeout), std::string_view("\0", 1));
  } catch (const Error& error) {
    report.notes.push_back(
        sformat("Python's packages were not searched: {} {}", options.python, error.what()));
    return {};
  }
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
  append(whole.kernel_faults, part.kernel_faults);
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
  const auto start = [&](const Part& part, std::vector<std::string> words) {
    words.insert(words.begin(), {"hvdrun-probe", kChildFlag, part.name});
    try {
      children.emplace_back(&part, std::make_unique<ProbeChild>("/proc/self/exe", std::move(words),
                                                                options.environment));
    } catch (const Error& error) {
      add_failure(report, part, error.what());
    }
  };
  for (const Part& part : kParts) {
    if (part.kind != Part::kDriver) continue;
    if (!lacks_device_files(part.vendor, options.environment)) {
      start(part, {});
    } else if (part.vendor == Vendor::kAmd) {
      children.emplace_back(&part, nullptr);
    }
  }
  if (options.libraries) {
    // Python gets half of the timeout, so that the libraries are still probed if it hangs.
    const std::vector<std::string> packages = package_folders(options, timeout / 2, report);
    for (const Part& part : kParts) {
      if (part.kind != Part::kDriver) start(part, packages);
    }
  }

  if (const auto entry = options.environment.find(kPreferenceVariable);
      entry != options.environment.end()) {
    report.route_preference = entry->second;
  }
  report.cpus = allowed_cpus();
  report.usable_cores = usable_cores(system_files_for(options.environment));

  for (const auto& [part, child] : children) {
    if (!child) {
      // Without /dev/kfd, this loads no driver and only notes the GPUs on the PCI bus.
      probe_amd(system_files_for(options.environment), report);
      continue;
    }
    try {
      merge(report, wire::decode<HostReport>(child->answer(started, timeout)));
    } catch (const Error& error) {
      add_failure(report, *part, error.what());
    }
  }
  return report;
}

void run_probe_child(int argc, char** argv) {
  if (argc < 3 || std::string_view(argv[1]) != kChildFlag) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_file{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_file);
  // Drivers start helper programs, which must not hold the pipe open.
  fcntl(kAnswerFd, F_SETFD, FD_CLOEXEC);
  for (const Part& part : kParts) {
    if (std::string_view(argv[2]) != part.name) continue;
    // Not exit(): a driver's exit handlers can hang too.
    _exit(write_all(kAnswerFd, wire::encode(run_part(part, {argv + 3, argv + argc}))) ? 0 : 1);
  }
  _exit(2);
}

}  // namespace hvdrun::device_probe
