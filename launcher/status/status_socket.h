#pragma once

#include <optional>
#include <vector>

#include "base/fd.h"
#include "launcher/status/job_status.h"

/// How `hvdrun status` finds a launcher: an abstract Unix socket named for its user and process. It
/// leaves no file, and both ends talk only to their own user.
namespace hvdrun::launcher {

/// The label of this process's job. It is global, like the socket, since a process runs one job.
void set_own_label(JobLabel label);
const JobLabel& own_label();

/// Returns a non-blocking listener, or an empty Fd if the socket's name is taken.
Fd listen_for_status();
/// Returns a non-blocking socket, or an empty Fd if no client of this user was waiting.
Fd accept_status_client(const Fd& listener);

/// The process ids of this user's launchers on this host, ascending.
std::vector<int> running_launchers();
/// Nothing if there is no such job of this user. Throws Error if its launcher does not answer.
std::optional<JobStatus> query_status(int pid, StatusRequest request);

}  // namespace hvdrun::launcher
