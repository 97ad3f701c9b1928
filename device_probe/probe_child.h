#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/clock.h"
#include "base/fd.h"
#include "device_probe/probe.h"

namespace hvdrun::device_probe {

inline constexpr const char* kChildFlag = "--probe-child";
/// Where a child writes its answer. Not stdout, on which drivers print.
inline constexpr int kAnswerFd = 3;

/// A process that does one part of the probe: this program again, or Python. It is a new program
/// and not just a fork because the loader reads LD_LIBRARY_PATH only at the start.
class ProbeChild {
 public:
  /// Throws Error.
  ProbeChild(const std::string& program, std::vector<std::string> words,
             const Environment& environment);
  ~ProbeChild();
  ProbeChild(const ProbeChild&) = delete;
  ProbeChild& operator=(const ProbeChild&) = delete;

  /// All that it writes to kAnswerFd. Throws Error with the end of a sentence: "crashed
  /// (Segmentation fault)".
  std::string answer(TimePoint started, Duration timeout);

 private:
  /// Ends it and returns its wait status, or -1 if it is stuck in the kernel or was reaped by
  /// someone else.
  int end();

  pid_t pid_ = -1;
  Fd answer_;
};

}  // namespace hvdrun::device_probe
