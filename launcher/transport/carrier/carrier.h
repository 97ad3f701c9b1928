#pragma once

#include <csignal>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "launcher/transport/carrier/link.h"

namespace hvdrun::transport {

/// Runs one command on a host and carries its stdin, stdout and stderr. Loop thread only.
class Carrier : public Link {
 public:
  struct Ending {
    std::optional<ConnectFailure> failure;  ///< Set if the command never ran.
    int status = -1;                        ///< The command's exit status; -1 if unknown.
  };

  /// Call once the stream has ended. Calls back from the loop, and the callback may destroy this.
  virtual void explain_end(std::function<void(Ending)> callback) = 0;
  /// Whether the command is known to have been started.
  [[nodiscard]] virtual bool logged_in() const { return false; }
};

/// Tells from a program's exit status and stderr whether it failed to reach the host.
using Classifier =
    std::function<std::optional<ConnectFailure>(int status, const std::string& errors)>;

/// Uses a local program, such as ssh, as the carrier. Throws Error if the program cannot be run.
/// `on_stderr` is given the program's stderr as it arrives.
std::unique_ptr<Carrier> run_carrier_program(
    EventLoop& loop, std::string kind, const std::vector<std::string>& argv, Classifier classifier,
    int abort_signal = SIGTERM, std::function<void(std::string_view)> on_stderr = nullptr);

}  // namespace hvdrun::transport
