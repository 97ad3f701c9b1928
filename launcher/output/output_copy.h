#pragma once

#include <optional>
#include <string>

#include "launcher/protocol/messages.h"

namespace hvdrun::launcher {

/// Receives a copy of a Console's input, so that another Console can replay it later.
class OutputCopy {
 public:
  virtual ~OutputCopy() = default;

  virtual void starting(const protocol::Spawn& spawn, const std::string& host) = 0;
  /// `shown` is false if a flag keeps the output off the terminal.
  virtual void write(const protocol::Output& output, std::optional<int> rank, bool shown) = 0;
  virtual void end_lines(protocol::ProcessId id, std::optional<int> rank) = 0;
};

}  // namespace hvdrun::launcher
