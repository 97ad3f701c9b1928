#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "device_probe/host_report.h"
#include "device_probe/system_files.h"

/// What the probe's children run. Each loads drivers into the calling process, reads its
/// environment, and adds what it finds to the report. They throw Error.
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

/// Notes that the variable `name` leaves `left` of `all` GPUs, if that is fewer.
void note_mask(HostReport& report, Vendor vendor, const char* name, size_t left, size_t all);

}  // namespace hvdrun::device_probe
