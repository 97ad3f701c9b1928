#pragma once

#include <optional>
#include <vector>

#include "base/fd.h"
#include "launcher/status/job_status.h"

/// How `hvdrun status` finds a launcher: an abstract Unix socket named for its user and process. It
/// leaves no file, and both ends talk only to their own user.
namespace hvdrun::launcher {

/// A process runs one job, so the label belongs to the process as its socket does.
void set_own_label(JobLabel label);
const JobLabel& own_label();

/// Non-blocking. Empty if the name is taken.
Fd listen_for_status();
/// Non-blocking. Empty if nobody, or another user, was there.
Fd accept_status_client(const Fd& listener);

/// The process ids of this user's launchers on this host, ascending.
std::vector<int> running_launchers();
/// Nothing if there is no such job of this user. Throws Error if its launcher does not answer.
std::optional<JobStatus> query_status(int pid, StatusRequest request);

}  // namespace hvdrun::launcher
