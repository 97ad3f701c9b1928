#pragma once

#include <termios.h>

#include <optional>
#include <string>

#include "base/fd.h"

namespace hvdrun::debug {

/// The keys of the terminal that this process runs in. It is opened anew, so a pipe on stdin stays
/// rank 0's, and nobody else's descriptor becomes non-blocking.
class Keyboard {
 public:
  /// Finds no terminal unless one of the three standard streams is one.
  Keyboard();
  ~Keyboard() { release(); }
  Keyboard(const Keyboard&) = delete;
  Keyboard& operator=(const Keyboard&) = delete;

  /// It can be written to as well. -1 if there is no terminal.
  [[nodiscard]] int fd() const { return terminal_.get(); }
  /// False in the background, and after a hang-up.
  [[nodiscard]] bool in_foreground() const;

  /// Keeps the keys from rank 0. If `raw`, they come one by one and without an echo. Call it again
  /// now and then, since a shell resets the terminal while its job is suspended.
  void take(bool raw);
  /// Undoes take(), and returns what was typed and not yet read.
  std::string release();

  /// What has been typed, without waiting. Ctrl-D is '\x04' in either mode.
  std::string read();

 private:
  Fd terminal_;
  bool taken_ = false;
  std::optional<termios> usual_mode_;
};

}  // namespace hvdrun::debug
