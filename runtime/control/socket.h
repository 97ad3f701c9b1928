#pragma once

#include <string>
#include <vector>

#include "base/clock.h"
#include "base/fd.h"
#include "runtime/control/patience.h"

/// The blocking socket calls of start-up. All descriptors are close-on-exec; failures throw Error.
namespace hvdrun::runtime {

/// On the first free one of the consecutive `ports`, where 0 is any. An empty address is all.
Fd listen_tcp(const std::string& address, const std::vector<int>& ports);
Fd connect_tcp(const std::string& host, int port, const Patience& patience);
/// Has the kernel probe an idle connection, often enough to tell a silence of `limit`.
void keep_alive(int socket, Duration limit);
/// Has the kernel end the connection once the other host has answered nothing for that long, or
/// its process has stopped reading for that long. So it suits only short messages.
void end_when_silent(const Fd& socket, int seconds);
/// Whether the other host's kernel has answered nothing for `limit`, though ours has asked. The
/// kernel of a stopped process does answer.
bool is_unanswered(int socket, Duration limit);
/// The bytes that have arrived, plus those that the other host has acknowledged.
uint64_t bytes_moved(int socket);
int local_port(const Fd& socket);
std::string local_address(const Fd& socket);

/// In the abstract namespace, so no file is left. Both ends insist on the same user.
Fd listen_unix(const std::string& name);
Fd connect_unix(const std::string& name);
bool is_unix(const Fd& socket);

}  // namespace hvdrun::runtime
