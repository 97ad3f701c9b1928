#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace hvdrun::launcher {

/// The value of --redirects or --tee. Each number is a bit mask: 1 for stdout, 2 for stderr.
struct StreamChoice {
  int for_all = 0;
  std::map<int, int> by_local_rank;

  [[nodiscard]] int of(int local_rank) const {
    const auto found = by_local_rank.find(local_rank);
    return found == by_local_rank.end() ? for_all : found->second;
  }
  [[nodiscard]] bool empty() const { return for_all == 0 && by_local_rank.empty(); }
};

/// torchrun's flags for output.
struct TorchrunLogOptions {
  std::string directory;  ///< Empty for a temporary one, if any stream goes to a file.
  StreamChoice redirects;
  StreamChoice tee;
  /// The local ranks whose output is shown. Empty for all.
  std::vector<int> shown_local_ranks;
  /// Goes before each line that --tee shows. Empty for torchrun's default.
  std::string prefix_template;
  /// A line that --tee shows is also saved in a file of its host if it contains one of these.
  std::vector<std::string> stdout_filters;
  std::vector<std::string> stderr_filters;
};

/// What torchrun's flags ask for, beyond what hvdrun's own can express.
struct TorchrunOptions {
  /// The program is named as torchrun takes it, rather than with its interpreter.
  bool names_program = false;
  /// The command line is torchrun's: `names_program` is set, or a flag that is specific to torchrun
  /// was given.
  bool is_torchrun_command = false;

  std::string role = "default";
  std::string run_id;  ///< Empty for the job's own id.
  /// Used if it names rank 0's host. Otherwise ranks get the address that hvdrun has found.
  std::string master_address;
  std::optional<int> master_port;
  /// Each rank sees only its own GPU, and has LOCAL_RANK 0.
  bool virtual_local_rank = false;
  TorchrunLogOptions logs;
};

}  // namespace hvdrun::launcher
