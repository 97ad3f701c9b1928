#include "launcher/debug/debug_socket.h"

#include <sys/socket.h>
#include <unistd.h>

#include "base/format.h"
#include "base/unix_socket.h"

namespace hvdrun::debug {
namespace {

Fd open_at(int pid, decltype(::connect) call) {
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  // The version keeps apart releases whose encodings may differ.
  const std::string name = sformat("hvdrun-debug/{}/{}/{}", HVDRUN_VERSION, ::geteuid(), pid);
  return at_abstract_name(call, socket, name) ? std::move(socket) : Fd();
}

Fd if_own_user(Fd socket) { return is_own_user(socket) ? std::move(socket) : Fd(); }

}  // namespace

Fd listen_for_viewers() {
  Fd socket = open_at(::getpid(), ::bind);
  return socket && ::listen(socket.get(), SOMAXCONN) == 0 ? std::move(socket) : Fd();
}

Fd accept_viewer(const Fd& listener) {
  return if_own_user(Fd(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)));
}

Fd connect_to_launcher(int pid) { return if_own_user(open_at(pid, ::connect)); }

}  // namespace hvdrun::debug
