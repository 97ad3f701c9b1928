#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "runtime/settings/environment.h"

namespace hvdrun::runtime {

/// The runtime's environment variables, read at each init. Settings that affect connections apply
/// only when the ranks reconnect. docs/runtime.md describes the variables.
struct Settings {
  size_t fusion_bytes = size_t{128} << 20;
  size_t inline_bytes = 4096;
  int tree_radix = 8;  ///< The agreement tree's radix, or 0 for no tree. Rank 0's value applies.
  bool shared_memory = true;
  bool stall_check = true;
  std::optional<Duration> stall_warning = std::chrono::seconds(60);
  std::optional<Duration> stall_shutdown;
  std::optional<Duration> deadlock_shutdown = std::chrono::seconds(60);
  bool elastic = false;
  std::string record_folder;  ///< The folder for flight records. If empty, none is written.
  int peer_timeout_seconds = 60;
  std::string timeline;
  bool timeline_cycles = false;
  bool mpi_threads = true;
  std::vector<int> thread_affinity;  ///< The core for each local rank's runtime threads.

  std::string host_name;
  std::string host_identity;
  std::string address;
  std::string interface;
  std::vector<int> ports{0};  ///< The ports to listen on; 0 means any port.

  /// How long a rank may delay the start or the end of an elastic round. Empty in a fixed job,
  /// where ranks may reach init arbitrarily late, and when the stall check is off.
  [[nodiscard]] std::optional<Duration> round_change_limit() const {
    if (!elastic || !stall_check) return std::nullopt;
    return stall_shutdown.value_or(std::chrono::seconds(120));
  }
  /// How long shutdown waits for the ranks to finish their agreed operations. Normally only a
  /// stopped rank reaches this limit.
  [[nodiscard]] Duration drain_limit() const {
    return std::min<Duration>(round_change_limit().value_or(Duration::max()),
                              std::chrono::seconds(30));
  }

  /// Also configures the log. Throws InputError.
  static Settings from_environment();
};

}  // namespace hvdrun::runtime
