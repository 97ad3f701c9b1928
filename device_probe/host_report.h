#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/wire.h"
#include "device_probe/gpu_grant.h"

namespace hvdrun::device_probe {

enum class Vendor : uint8_t { kNvidia, kAmd, kIntel };

/// "NVIDIA", "AMD" or "Intel".
std::string_view vendor_name(Vendor vendor);

/// A GPU, MIG instance or tile that a rank on this host can use.
struct Accelerator {
  Vendor vendor = Vendor::kNvidia;
  std::string name;
  /// These are 0 or empty if the driver does not report them.
  uint64_t memory_bytes = 0;
  std::string uuid;
  /// As sysfs spells it: "0000:3b:00.0".
  std::string pci_address;
  /// The CPUs of its NUMA node, whether or not this process may run on them.
  std::vector<int> nearby_cpus;
  /// The entry that selects this device in its vendor's visibility variable.
  std::string selector;
  /// Graphics built into the processor.
  bool integrated = false;
  /// The compilation target, such as "sm_90" or "gfx942". Empty if the driver does not report it.
  std::string architecture;
  HVDRUN_WIRE_FIELDS(vendor, name, memory_bytes, uuid, pci_address, nearby_cpus, selector,
                     integrated, architecture)
};

struct Driver {
  Vendor vendor = Vendor::kNvidia;
  std::string version;
  HVDRUN_WIRE_FIELDS(vendor, version)
};

struct Library {
  /// "NCCL", "RCCL" or "MPI".
  std::string name;
  bool loaded = false;
  /// Its version, or why it could not be loaded.
  std::string detail;
  /// For a loaded NCCL or RCCL: what ncclGetVersion gives, and the file that was loaded.
  int version = 0;
  std::string file;
  HVDRUN_WIRE_FIELDS(name, loaded, detail, version, file)
};

/// Why hvdrun's kernels cannot be compiled for some of a host's GPUs.
struct KernelFault {
  Vendor vendor = Vendor::kNvidia;
  /// Empty if the fault applies to all of the vendor's GPUs.
  std::string architecture;
  std::string reason;
  HVDRUN_WIRE_FIELDS(vendor, architecture, reason)
};

struct HostReport {
  /// The devices that the visibility variables leave visible. Each vendor's devices are in the
  /// order in which ranks see them.
  std::vector<Accelerator> accelerators;
  GpuGrant grant;
  std::vector<Driver> drivers;
  /// Faults worth a warning, one line each. A host without GPUs has none.
  std::vector<std::string> problems;
  /// Facts that explain missing devices but are not faults, such as a visibility mask.
  std::vector<std::string> notes;
  /// These two are empty unless ProbeOptions::libraries was set.
  std::vector<Library> libraries;
  std::vector<KernelFault> kernel_faults;
  /// The value of HVDRUN_GPU_COLLECTIVES in the ranks' environment.
  std::string route_preference;
  /// The CPUs that this process may run on.
  std::vector<int> cpus;
  /// The number of physical cores among `cpus`, or the cgroup's CPU quota (rounded up) if lower.
  int usable_cores = 1;
  HVDRUN_WIRE_FIELDS(accelerators, grant, drivers, problems, notes, libraries, kernel_faults,
                     route_preference, cpus, usable_cores)
};

/// The accelerators that a job would train on: those of the first vendor that has any, in the
/// order NVIDIA, AMD, Intel, leaving out integrated graphics.
std::vector<Accelerator> training_gpus(const HostReport& report);

/// One line, such as "2 x NVIDIA H100 (80 GiB, driver 550.54), 64 cores" or "CPU only, 2 cores".
std::string summarize(const HostReport& report);

/// A line for each accelerator, library and note.
std::vector<std::string> describe(const HostReport& report);

}  // namespace hvdrun::device_probe
