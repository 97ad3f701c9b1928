#pragma once

#include <termios.h>

#include <optional>
#include <string>

#include "base/fd.h"

namespace hvdrun::debug {

/// Reads keys from this process's terminal. The terminal is opened separately, so a pipe on stdin
/// still goes to rank 0, and no shared descriptor becomes non-blocking.
class Keyboard {
 public:
  /// Opens the terminal only if stdin, stdout or stderr is a terminal.
  Keyboard();
  ~Keyboard() { release(); }
  Keyboard(const Keyboard&) = delete;
  Keyboard& operator=(const Keyboard&) = delete;

  /// Open for reading and writing. -1 if there is no terminal.
  [[nodiscard]] int fd() const { return terminal_.get(); }
  /// False in the background, and after a hang-up.
  [[nodiscard]] bool in_foreground() const;

  /// Stops forwarding the terminal's input to rank 0. If `raw`, also turns off line buffering and
  /// echo. Call it periodically, since a shell resets the terminal while its job is suspended.
  void take(bool raw);
  /// Undoes take(), and returns what was typed and not yet read.
  std::string release();

  /// Returns what has been typed, without blocking. Ctrl-D is '\x04' whether or not the mode is
  /// raw.
  std::string read();

 private:
  Fd terminal_;
  bool taken_ = false;
  std::optional<termios> usual_mode_;
};

}  // namespace hvdrun::debug
