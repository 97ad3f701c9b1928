#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

namespace hvdrun::agent {

/// One process's statistics from /proc. Only files that stay readable while the process is stuck in
/// a driver are used, which rules out its command line and its memory map.
struct ProcessFigures {
  pid_t pid = 0;
  pid_t parent = 0;
  std::string command;
  char state = '?';
  std::string wait_channel;
  bool is_python = false;
  bool is_shell = false;
  bool is_fork = false;    ///< The process has not called exec, so it runs its parent's program.
  double cpu_seconds = 0;  ///< Includes reaped children, as does `io_bytes`.
  double main_thread_cpu_seconds = 0;
  uint64_t resident_bytes = 0;
  uint64_t io_bytes = 0;

  [[nodiscard]] bool is_stopped() const { return state == 'T'; }
};

/// Returns nullopt if the process is gone. The CPU time and I/O of `hook_thread` are left out, so
/// that inspections do not make a stuck rank look busy.
std::optional<ProcessFigures> read_process_figures(pid_t pid, std::optional<pid_t> hook_thread);

}  // namespace hvdrun::agent
