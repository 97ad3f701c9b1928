#include "launcher/output/input_relay.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <thread>

namespace hvdrun::launcher {
namespace {

constexpr int kBackgroundPauseMs = 250;
constexpr size_t kPieceBytes = 65536;

std::atomic<bool> terminal_is_lent = false;

bool in_background() {
  const pid_t foreground = ::tcgetpgrp(STDIN_FILENO);
  return foreground > 0 && foreground != ::getpgrp();
}

/// What is typed while the job is in the background, or at a debugger's prompt, is not for rank 0.
bool is_for_others() {
  return (terminal_is_lent && ::isatty(STDIN_FILENO) != 0) || in_background();
}

void copy_input(const Fd& socket) {
  for (;;) {
    pollfd fds[] = {{socket.get(), POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
    const bool ours = !is_for_others();
    if (::poll(fds, ours ? 2 : 1, ours ? -1 : kBackgroundPauseMs) <= 0) continue;
    if (fds[0].revents != 0) return;
    if (is_for_others()) continue;
    char buffer[kPieceBytes];
    const ssize_t count = ::read(STDIN_FILENO, buffer, sizeof buffer);
    if (count < 0 && (errno == EAGAIN || errno == EINTR || in_background())) continue;
    if (count <= 0 || !write_all(socket.get(), {buffer, static_cast<size_t>(count)})) return;
  }
}

}  // namespace

InputRelay::InputRelay(EventLoop& loop, std::function<void(std::string)> piece)
    : piece_(std::move(piece)) {
  auto [ours, theirs] = make_socket_pair();
  socket_ = std::move(ours);
  watcher_ = std::make_unique<FdWatcher>(loop, socket_.get());
  // It cannot be joined: its read blocks if a pager takes the same key press first.
  std::thread(copy_input, std::move(theirs)).detach();
  read_more();
}

void InputRelay::leave_terminal_alone(bool on) { terminal_is_lent = on; }

void InputRelay::read_more() {
  watcher_->on_readable([this] {
    char buffer[kPieceBytes];
    const ssize_t count = ::recv(socket_.get(), buffer, sizeof buffer, MSG_DONTWAIT);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
    watcher_->on_readable(nullptr);
    piece_(std::string(buffer, count > 0 ? count : 0));
  });
}

}  // namespace hvdrun::launcher
