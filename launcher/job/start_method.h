#pragma once

#include <optional>
#include <string>

#include "launcher/protocol/messages.h"

namespace hvdrun::launcher {

/// Interprets exits and output according to how the ranks were started. This base class is the
/// direct start, in which the agents run the ranks and there are no helpers such as mpirun.
class StartMethod {
 public:
  struct ExitMeaning {
    /// This exit is a consequence of another process's failure.
    bool secondary = false;
    /// The helper that ended the process, and whose own exit will say why.
    std::optional<protocol::ProcessId> ended_by;
    /// If not empty, how to describe the exit.
    std::string description;
  };

  virtual ~StartMethod() = default;

  /// Interprets an exit. Called only for failures.
  [[nodiscard]] virtual ExitMeaning interpret(const protocol::Exit&) const { return {}; }
  [[nodiscard]] virtual std::string helper_name(int /*index*/) const { return "a helper"; }
  virtual void filter_helper_output(std::string& /*bytes*/) const {}
};

inline const StartMethod kDirectStart;

}  // namespace hvdrun::launcher
