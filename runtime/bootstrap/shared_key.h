#pragma once

#include <string>

namespace hvdrun::runtime {

/// A key that all ranks hold before they meet. The job's secret is derived from it and from the
/// invitation, so the invitation may pass through a channel that others can read.
struct SharedKey {
  /// Empty where only the job's user can read the invitation.
  std::string bytes;
  /// The variable or the file that it came from, for messages.
  std::string source;
  /// It came from the default file, which is the same on all hosts only if they share the folder.
  bool is_default = false;

  /// Derived from the contract::UserSecret. `job` tells this user's jobs apart. Throws InputError.
  static SharedKey of_user(const std::string& job);

  /// The error text for two ranks, such as "rank 0 on node1", whose keys differ.
  [[nodiscard]] std::string mismatch(const std::string& own, const std::string& other) const;
};

}  // namespace hvdrun::runtime
