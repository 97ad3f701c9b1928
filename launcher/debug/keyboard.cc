#include "launcher/debug/keyboard.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>

#include "base/format.h"
#include "launcher/output/input_relay.h"

namespace hvdrun::debug {

Keyboard::Keyboard() {
  for (const int fd : {STDERR_FILENO, STDOUT_FILENO, STDIN_FILENO}) {
    if (terminal_ || ::isatty(fd) == 0) continue;
    // After su, the terminal's own file belongs to another user, and only /dev/tty can be opened.
    const std::string path = ::tcgetpgrp(fd) >= 0 ? "/dev/tty" : sformat("/proc/self/fd/{}", fd);
    terminal_.reset(::open(path.c_str(), O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC));
  }
}

bool Keyboard::in_foreground() const {
  pollfd state{.fd = fd()};
  if (!terminal_ || ::poll(&state, 1, 0) > 0) return false;
  // A terminal that is not the controlling one has no background.
  const pid_t foreground = ::tcgetpgrp(fd());
  return foreground < 0 ? errno == ENOTTY : foreground == ::getpgrp();
}

void Keyboard::take(bool raw) {
  taken_ = true;
  launcher::InputRelay::leave_terminal_alone(true);
  termios mode{};
  if (!raw || !in_foreground() || ::tcgetattr(fd(), &mode) != 0) return;
  if (usual_mode_ && (mode.c_lflag & (ICANON | ECHO)) == 0) return;
  usual_mode_ = mode;
  mode.c_lflag &= ~(ICANON | ECHO);
  mode.c_cc[VMIN] = 1;
  mode.c_cc[VTIME] = 0;
  ::tcsetattr(fd(), TCSANOW, &mode);
}

std::string Keyboard::release() {
  if (!std::exchange(taken_, false)) return "";
  std::string unread;
  if (in_foreground()) {
    unread = read();
    ::tcflush(fd(), TCIFLUSH);
    if (usual_mode_) ::tcsetattr(fd(), TCSANOW, &*usual_mode_);
  }
  usual_mode_.reset();
  launcher::InputRelay::leave_terminal_alone(false);
  return unread;
}

std::string Keyboard::read() {
  // While we are in the background, keyboard input belongs to the shell.
  if (!in_foreground()) return "";
  char buffer[4096];
  const ssize_t count = ::read(fd(), buffer, sizeof buffer);
  // A hang-up also reads as end of file, and must not be mistaken for Ctrl-D.
  if (count == 0 && !usual_mode_ && in_foreground()) return "\x04";
  return {buffer, static_cast<size_t>(std::max<ssize_t>(count, 0))};
}

}  // namespace hvdrun::debug
