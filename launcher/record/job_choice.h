#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/record/job_folder.h"

/// Finds the job that a user's argument refers to.
namespace hvdrun::record {

struct JobList {
  std::vector<FoundJob> jobs;  ///< The latest launch comes first.
  /// By id, why a job's record could not be read.
  std::map<std::string, std::string> unreadable;
};

JobList list_jobs(const RecordRoots& roots);

/// `word` is an id, a name, the launcher's process id on this machine, or the first four or more
/// digits of an id. Without a `word`, every job matches. Among jobs that share a name, or among all
/// jobs, the running job is chosen, or else the latest. Returns nothing if no job matches. Throws
/// InputError if the choice is ambiguous, and Error for an id whose record cannot be read.
std::optional<FoundJob> choose_job(const JobList& list, const std::optional<std::string>& word);

/// The same, but it throws Error if no job matches.
FoundJob require_job(const JobList& list, const std::optional<std::string>& word);

/// Nothing unless `word` is a number that could be a process id.
std::optional<int> as_process_id(const std::optional<std::string>& word);

/// The id, and the name in parentheses if there is one.
std::string job_label(const JobRecord& record);

}  // namespace hvdrun::record
