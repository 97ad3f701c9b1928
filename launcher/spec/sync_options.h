#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/spec/job_spec.h"

/// Derives from a job's flags and command what --sync and the comparison of scripts need.
namespace hvdrun::launcher {

inline constexpr uint64_t kDefaultSyncLimit = uint64_t{256} << 20;

/// Such as "1.5 MiB".
std::string size_text(uint64_t bytes);

/// Checks --cwd and --sync-back against --sync. Makes their paths, and those of the command's
/// scripts, relative, so that they are valid in a host's copy of the folder. Throws InputError.
void fit_to_sync(JobSpec& spec);

/// False if the job is sure to run on this machine alone.
bool may_use_other_hosts(const JobSpec& spec);

/// The PYTHONPATH that the launcher gives to ranks.
std::string python_path_of(const JobSpec& spec);

/// See named_scripts().
std::vector<std::string> scripts_of(const JobSpec& spec);

/// The folder that --sync sends.
std::string synced_folder(const JobSpec& spec);
/// Makes `path` relative to the synced folder. A relative `path` is first resolved against `base`.
/// Returns "" for the folder itself, and nothing for a path outside it.
std::optional<std::string> path_in_synced_folder(const JobSpec& spec, const std::string& path,
                                                 const std::string& base);

}  // namespace hvdrun::launcher
