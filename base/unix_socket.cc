#include "base/unix_socket.h"

#include <sys/un.h>
#include <unistd.h>

#include <cerrno>

namespace hvdrun {

bool at_abstract_name(decltype(::connect) call, const Fd& socket, const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
  while (call(socket.get(), reinterpret_cast<sockaddr*>(&address), size) != 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

bool is_own_user(const Fd& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         peer.uid == ::geteuid();
}

}  // namespace hvdrun
