#pragma once

#include <optional>
#include <string>

#include "launcher/protocol/messages.h"

namespace hvdrun::launcher {

/// What the way in which ranks are started means for their exits and output. This class is the
/// direct start, in which the agents run the ranks and there are no helpers.
class StartMethod {
 public:
  struct Reading {
    /// The process fails whenever another does.
    bool secondary = false;
    /// The helper that ended the process, and whose own exit will say why.
    std::optional<protocol::ProcessId> ended_by;
    /// If not empty, how to describe the exit.
    std::string description;
  };

  virtual ~StartMethod() = default;

  /// For an exit that is a failure.
  [[nodiscard]] virtual Reading read(const protocol::Exit&) const { return {}; }
  [[nodiscard]] virtual std::string helper_name(int /*index*/) const { return "a helper"; }
  virtual void filter_helper_output(std::string& /*bytes*/) const {}
};

inline const StartMethod kDirectStart;

}  // namespace hvdrun::launcher
