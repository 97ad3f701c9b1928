#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/clock.h"
#include "base/fd.h"
#include "device_probe/probe.h"

namespace hvdrun::device_probe {

inline constexpr const char* kChildFlag = "--probe-child";
/// The descriptor to which a child writes its answer. stdout is not used, because drivers print to
/// it.
inline constexpr int kAnswerFd = 3;

/// A child process that does one part of the probe, by running this program or Python. A fork
/// without exec would not do, because the loader reads LD_LIBRARY_PATH only at start-up.
class ProbeChild {
 public:
  /// Throws Error.
  ProbeChild(const std::string& program, std::vector<std::string> words,
             const Environment& environment);
  ~ProbeChild();
  ProbeChild(const ProbeChild&) = delete;
  ProbeChild& operator=(const ProbeChild&) = delete;

  /// Returns everything that the child writes to kAnswerFd. On a timeout or an empty answer, throws
  /// an Error whose message lacks a subject, such as "crashed (Segmentation fault)".
  std::string answer(TimePoint started, Duration timeout);

 private:
  /// Kills the child and returns its wait status, or -1 if the child is stuck in the kernel or was
  /// already reaped.
  int end();

  pid_t pid_ = -1;
  Fd answer_;
};

}  // namespace hvdrun::device_probe
