#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "base/wire.h"
#include "launcher/protocol/snapshot.h"

/// The messages that the launcher exchanges with a rank's debugger and with a *viewer*, which is a
/// terminal that shows the prompt. The debugger's side is in
/// launcher/agent/hook/python/_hvdrun_hook/debug/session.py.
namespace hvdrun::debug {

/// The thread has reached a breakpoint, or the end of a step.
struct Stopped {
  protocol::Frame place;
  std::string thread;          ///< Empty for the main thread.
  bool interruptible = false;  ///< SIGINT would only interrupt the current debugger command.
  HVDRUN_WIRE_FIELDS(place, thread, interruptible)
};

/// Output to show, in whole lines.
struct Text {
  std::string lines;
  HVDRUN_WIRE_FIELDS(lines)
};

/// Asks for a Line.
struct Prompt {
  std::string text;
  HVDRUN_WIRE_FIELDS(text)
};

/// The thread is running a step, and expects to stop again.
struct Running {
  HVDRUN_WIRE_FIELDS()
};

/// The user wants another rank's prompt.
struct Switch {
  int rank = -1;  ///< -1 for the next waiting rank.
  HVDRUN_WIRE_FIELDS(rank)
};

/// The user wants the job ended. The answer is Leave.
struct Quit {
  HVDRUN_WIRE_FIELDS()
};

struct Line {
  std::string text;  ///< With its newline; empty for Ctrl-D.
  HVDRUN_WIRE_FIELDS(text)
};

/// The job is being stopped.
struct Leave {
  bool resume = false;  ///< True: the program continues, to save its work. False: it exits.
  HVDRUN_WIRE_FIELDS(resume)
};

using FromRank = std::variant<Stopped, Text, Prompt, Running, Switch, Quit>;
using ToRank = std::variant<Line, Leave>;

/// Whether the viewer is in the foreground of its terminal.
struct Available {
  bool available = false;
  HVDRUN_WIRE_FIELDS(available)
};

/// Ctrl-C.
struct Interrupt {
  HVDRUN_WIRE_FIELDS()
};

/// A rank has the turn at the prompt, so the viewer sends its input to the debugger until Release.
struct Take {
  /// Echoed in Typed, so that a line never reaches a rank that it was not typed for.
  uint64_t turn = 0;
  bool drop_typed_ahead = false;
  HVDRUN_WIRE_FIELDS(turn, drop_typed_ahead)
};

struct Typed {
  uint64_t turn = 0;
  Line line;
  HVDRUN_WIRE_FIELDS(turn, line)
};

struct Release {
  HVDRUN_WIRE_FIELDS()
};

using FromViewer = std::variant<Available, Typed, Interrupt>;
using ToViewer = std::variant<Take, Text, Prompt, Release>;

}  // namespace hvdrun::debug
