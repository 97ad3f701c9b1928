#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "device_probe/host_report.h"
#include "device_probe/system_files.h"

/// The probes that run in the children of probe_host(). Each loads drivers into the calling
/// process, reads that process's environment, and reports what it finds. They throw Error.
namespace hvdrun::device_probe {

void probe_nvidia(const SystemFiles& files, HostReport& report);
void probe_amd(const SystemFiles& files, HostReport& report);
void probe_intel(const SystemFiles& files, HostReport& report);

/// These look in `packages`, the folders of a Python's packages, before the loader's path.
Library probe_collectives(Vendor vendor, const std::vector<std::string>& packages);
std::vector<KernelFault> probe_compiler(Vendor vendor, const std::vector<Accelerator>& gpus,
                                        const std::vector<std::string>& packages);
Library probe_mpi();

std::optional<std::string> variable(const char* name);

/// "8-4-4-4-12" hexadecimal digits.
std::string format_uuid(const uint8_t (&bytes)[16]);

/// Adds a note to the report if the visibility variable `name` leaves only `left` of `all` GPUs.
void note_mask(HostReport& report, Vendor vendor, const char* name, size_t left, size_t all);

}  // namespace hvdrun::device_probe
