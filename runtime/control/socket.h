#pragma once

#include <string>
#include <vector>

#include "base/clock.h"
#include "base/fd.h"
#include "runtime/control/wait_limit.h"

/// The blocking socket calls of start-up. All descriptors are close-on-exec; failures throw Error.
namespace hvdrun::runtime {

/// Listens on the first free port of the consecutive `ports`. Port 0 means any port, and an empty
/// address means all addresses.
Fd listen_tcp(const std::string& address, const std::vector<int>& ports);
Fd connect_tcp(const std::string& host, int port, const WaitLimit& wait_limit);
/// Enables TCP keepalive, with probes frequent enough to detect a silence of `limit`.
void keep_alive(int socket, Duration limit);
/// Makes the kernel close the connection once the peer's host has acknowledged nothing for
/// `seconds`. This also happens if the peer process stops reading for that long, so use it only for
/// short messages.
void end_when_silent(const Fd& socket, int seconds);
/// Whether the peer's host has answered nothing for `limit`, despite retransmissions or keepalive
/// probes. The kernel of a stopped process still answers.
bool is_unanswered(int socket, Duration limit);
/// The bytes that have arrived, plus those that the other host has acknowledged.
uint64_t bytes_moved(int socket);
int local_port(const Fd& socket);
std::string local_address(const Fd& socket);

/// Unix sockets in the abstract namespace, so no file is left behind. Both ends require the peer to
/// be the same user.
Fd listen_unix(const std::string& name);
Fd connect_unix(const std::string& name);
bool is_unix(const Fd& socket);

}  // namespace hvdrun::runtime
