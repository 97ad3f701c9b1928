#pragma once

#include <functional>
#include <optional>
#include <string>

#include "launcher/debug/keyboard.h"
#include "launcher/debug/line_editor.h"
#include "launcher/debug/messages.h"
#include "launcher/output/async_writer.h"
#include "launcher/output/console.h"
#include "launcher/protocol/channel.h"

namespace hvdrun::debug {

/// Takes over this process's terminal while a rank has the turn at the debugger's prompt. Does
/// nothing if there is no terminal. The process must ignore SIGPIPE. Use it from the loop's thread.
class PromptClient {
 public:
  /// `console` shows the job's output. `connect` opens a connection to the DebugServer, and is
  /// retried periodically while the client is not connected.
  PromptClient(EventLoop& loop, launcher::Console& console, std::function<Fd()> connect);
  ~PromptClient();

  [[nodiscard]] bool has_terminal() const { return keyboard_.fd() >= 0; }
  /// Call on SIGINT. Returns true if the debugger has handled the Ctrl-C. Returns false if no rank
  /// has the turn, and for a second Ctrl-C in quick succession.
  bool interrupt();
  /// Restores the terminal. Call before the process is suspended.
  void suspend();

 private:
  void check();
  void connect();
  void set_available(bool available);
  void send(const FromViewer& message);
  void handle(const Take& message);
  void handle(const Text& message);
  void handle(const Prompt& message);
  void handle(const Release& message);
  void read_keys();
  void edit();
  void drop_prompt();
  void draw(const launcher::Drawing& drawing);

  EventLoop& loop_;
  launcher::Console& console_;
  std::function<Fd()> connect_;
  Keyboard keyboard_;
  const launcher::Window window_;
  std::optional<FdWatcher> key_watcher_;
  /// For a terminal that shows none of the job's output, as under `| tee`.
  launcher::Screen own_screen_;
  std::optional<launcher::AsyncWriter> own_writer_;

  Fd socket_;
  std::optional<protocol::Channel> channel_;
  bool available_ = false;

  std::optional<uint64_t> turn_;
  bool prompting_ = false;
  LineEditor editor_;
  std::string typed_ahead_;
  TimePoint released_at_;
  std::optional<TimePoint> interrupted_at_;
  Timer checker_;
};

}  // namespace hvdrun::debug
