#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "base/wire.h"
#include "launcher/protocol/snapshot.h"

/// What the launcher says to a rank's debugger, and to a *viewer*, which is a terminal that shows
/// the prompt. The debugger's end is in launcher/agent/hook/python/_hvdrun_hook/debug/session.py.
namespace hvdrun::debug {

/// The thread has reached a breakpoint, or the end of a step.
struct Stopped {
  protocol::Frame place;
  std::string thread;          ///< Empty for the main thread.
  bool interruptible = false;  ///< SIGINT would end a command, and do nothing else.
  HVDRUN_WIRE_FIELDS(place, thread, interruptible)
};

/// Whole lines.
struct Text {
  std::string lines;
  HVDRUN_WIRE_FIELDS(lines)
};

/// Asks for a Line.
struct Prompt {
  std::string text;
  HVDRUN_WIRE_FIELDS(text)
};

/// The thread takes a step, and expects to stop again.
struct Running {
  HVDRUN_WIRE_FIELDS()
};

/// The user wants another rank's prompt.
struct Switch {
  int rank = -1;  ///< -1 for the next that waits.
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
  bool resume = false;  ///< The program may run on, to save its work. Otherwise it exits.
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

/// A rank has the turn, so the keys are the debugger's until Release.
struct Take {
  /// Lines are sent back with this number, so that none reaches a rank that it was not typed for.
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
