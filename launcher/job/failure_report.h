#pragma once

#include <string>
#include <vector>

#include "launcher/job/life_cycle.h"
#include "launcher/job/rank_setup.h"

namespace hvdrun::launcher {

/// How an attempt at a job ended.
struct Outcome {
  int status = 0;
  /// The block to print last, without "hvdrun: "; empty if there is nothing to say.
  std::string report;
  /// It failed, rather than succeeded or was told to stop.
  bool worth_retrying = false;
};

/// "exited with code 3" or "was killed by SIGSEGV (Segmentation fault)".
std::string describe_exit(const protocol::Exit& exit);

/// The end of its stderr, as lines to append to a report.
std::string last_words(const protocol::Exit& exit);

/// For a host whose agent has finished, but could not end all processes.
std::string survivors_warning(const std::string& host, const protocol::Finished& finished);

Outcome outcome_of(const LifeCycle& life, const Layout& layout);

}  // namespace hvdrun::launcher
