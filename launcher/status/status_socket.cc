#include "launcher/status/status_socket.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <set>

#include "base/format.h"
#include "base/unix_socket.h"

namespace hvdrun::launcher {
namespace {

constexpr int kAnswerSeconds = 10;

JobLabel label_of_process;

/// The name includes the version, since the encoding may differ between releases.
std::string name_prefix() { return sformat("hvdrun-status/{}/{}/", HVDRUN_VERSION, ::geteuid()); }

Fd open_at(int pid, int flags, decltype(::connect) call) {
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
  const timeval limit{.tv_sec = kAnswerSeconds};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    ::setsockopt(socket.get(), SOL_SOCKET, option, &limit, sizeof limit);
  return at_abstract_name(call, socket, name_prefix() + std::to_string(pid)) ? std::move(socket)
                                                                             : Fd();
}

Fd if_own_user(Fd socket) { return is_own_user(socket) ? std::move(socket) : Fd(); }

}  // namespace

void set_own_label(JobLabel label) { label_of_process = std::move(label); }
const JobLabel& own_label() { return label_of_process; }

Fd listen_for_status() {
  Fd socket = open_at(::getpid(), SOCK_NONBLOCK, ::bind);
  return socket && ::listen(socket.get(), SOMAXCONN) == 0 ? std::move(socket) : Fd();
}

Fd accept_status_client(const Fd& listener) {
  return if_own_user(Fd(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)));
}

std::vector<int> running_launchers() {
  const std::string sockets = read_file("/proc/net/unix").value_or("");
  const std::string prefix = " @" + name_prefix();
  std::set<int> pids;
  for (size_t at = 0; (at = sockets.find(prefix, at)) != std::string::npos;) {
    at += prefix.size();
    pids.insert(static_cast<int>(std::strtol(sockets.c_str() + at, nullptr, 10)));
  }
  return {pids.begin(), pids.end()};
}

std::optional<JobStatus> query_status(int pid, StatusRequest request) {
  const Fd socket = if_own_user(open_at(pid, 0, ::connect));
  if (!socket || ::send(socket.get(), &request, 1, MSG_NOSIGNAL) != 1) return std::nullopt;
  std::string bytes;
  char block[16384];
  for (ssize_t got = 0; (got = ::recv(socket.get(), block, sizeof block, 0)) != 0;) {
    if (got > 0) bytes.append(block, got);
    if (got > 0 || errno == EINTR) continue;
    if (errno != EAGAIN) return std::nullopt;
    throw Error(sformat(
        "the launcher of job {} does not answer\n  If it is suspended, resume it with fg.", pid));
  }
  try {
    return wire::decode<JobStatus>(bytes);
  } catch (const wire::Malformed&) {
    return std::nullopt;  // The job ended before it had answered.
  }
}

}  // namespace hvdrun::launcher
