#include "launcher/agent/hook/hook_call.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>

#include "base/format.h"
#include "base/unix_socket.h"

namespace hvdrun::agent {
namespace {

constexpr size_t kLongestAnswer = size_t{8} << 20;

/// Returns 0 or an errno value.
int connect_in_folder(const Fd& socket, const std::string& folder, pid_t pid) {
  // The path of a socket is limited to 107 bytes, and TMPDIR may be longer.
  const Fd opened(::open(folder.c_str(), O_PATH | O_CLOEXEC));
  if (!opened) return errno;
  sockaddr_un address{.sun_family = AF_UNIX};
  sformat("/proc/self/fd/{}/{}", opened.get(), pid)
      .copy(address.sun_path, sizeof address.sun_path - 1);
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  return ::connect(socket.get(), generic, sizeof address) == 0 ? 0 : errno;
}

}  // namespace

std::unique_ptr<HookCall> HookCall::start(EventLoop& loop, const std::string& socket_folder,
                                          pid_t pid, bool thorough, EventLoop::Callback changed) {
  auto call = std::make_unique<HookCall>();
  call->socket_.reset(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int error = connect_in_folder(call->socket_, socket_folder, pid);
  // The hook has not got round to earlier questions, so it will not answer this one either.
  if (error == EAGAIN) return call;
  if (error != 0 || !is_own_user(call->socket_) ||
      ::send(call->socket_.get(), thorough ? "T" : "Q", 1, MSG_NOSIGNAL) != 1) {
    return nullptr;
  }
  call->changed_ = std::move(changed);
  call->watcher_.emplace(loop, call->socket_.get());
  call->watcher_->on_readable([self = call.get()] { self->receive(); });
  return call;
}

void HookCall::receive() {
  char buffer[size_t{64} << 10];
  const ssize_t count = ::recv(socket_.get(), buffer, sizeof buffer, 0);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (count <= 0 || received_.size() > kLongestAnswer) {
    watcher_.reset();
  } else {
    received_.append(buffer, count);
    try {
      take_parts();
    } catch (const wire::Malformed&) {
      watcher_.reset();
    }
  }
  const EventLoop::Callback changed = changed_;
  changed();
}

void HookCall::take_parts() {
  constexpr size_t kHeader = sizeof(uint32_t);
  while (watcher_ && received_.size() >= kHeader) {
    const std::string_view bytes = received_;
    const auto size = wire::decode<uint32_t>(bytes.substr(0, kHeader));
    if (bytes.size() < kHeader + size) return;
    if (stacks_) {
      groups_ = wire::decode<std::vector<protocol::GroupProgress>>(bytes.substr(kHeader, size));
      watcher_.reset();
    } else {
      stacks_ = wire::decode<HookStacks>(bytes.substr(kHeader, size));
    }
    received_.erase(0, kHeader + size);
  }
}

}  // namespace hvdrun::agent
