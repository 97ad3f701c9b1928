#include "launcher/agent/network/notices.h"

#include <sys/socket.h>
#include <unistd.h>

#include "launcher/agent/network/address_check.h"

namespace hvdrun::agent {

void Notices::deliver(const protocol::Notice& notice) {
  constexpr size_t kMostCalls = 16;
  if (calls_.size() == kMostCalls) calls_.pop_front();
  Fd socket = start_call("127.0.0.1", notice.port);
  if (!socket) return;
  const int fd = socket.get();
  const auto call =
      calls_.insert(calls_.end(), {std::move(socket), std::make_unique<FdWatcher>(loop_, fd)});
  call->watcher->on_writable([call, fd, bytes = notice.bytes] {
    ::send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    call->watcher->on_writable(nullptr);
  });
  // Hanging up before the answer would make the worker print a traceback.
  call->watcher->on_readable([this, call, fd] {
    char answer[1024];
    const ssize_t count = ::read(fd, answer, sizeof answer);
    if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) calls_.erase(call);
  });
}

}  // namespace hvdrun::agent
