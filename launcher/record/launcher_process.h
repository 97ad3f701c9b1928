#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace hvdrun::record {

/// Identifies a process uniquely, even after its process id has been reused.
struct LauncherProcess {
  std::string host;
  std::string boot_id;
  std::string pid_namespace;
  int pid = 0;
  int64_t start_ticks = 0;  ///< The start time, in clock ticks since boot.

  /// Describes a process of this machine. Returns nothing if there is none, or only a zombie.
  static std::optional<LauncherProcess> find(int pid);

  /// Whether the process is from this machine, boot and PID namespace, so that `pid` is valid here.
  [[nodiscard]] bool is_local() const;
  /// False for a process that is not local.
  [[nodiscard]] bool is_alive() const;
  /// Does nothing unless is_alive(). Throws Error if the system refuses.
  void send(int signal) const;
};

/// Whether the process ran on this machine, which has been restarted since `last_seen`.
bool lost_in_reboot(const LauncherProcess& process, double last_seen);

/// Seconds since 1970.
double wall_time();

}  // namespace hvdrun::record
