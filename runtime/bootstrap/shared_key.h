#pragma once

#include <string>

namespace hvdrun::runtime {

/// A key that all ranks hold before they connect. The job's secret is derived from this key and
/// from rank 0's invitation, so the invitation may pass through a channel that others can read.
struct SharedKey {
  /// Empty if no key is needed, because only the job's user can read the invitation.
  std::string bytes;
  /// The variable or file that the key came from, for error messages.
  std::string source;
  /// The key came from the default file, which is the same on all hosts only if they share its
  /// folder.
  bool is_default = false;

  /// Derives the key from the contract::UserSecret. `job` distinguishes this user's jobs. Throws
  /// InputError.
  static SharedKey of_user(const std::string& job);

  /// The error text for two ranks, such as "rank 0 on node1", whose keys differ.
  [[nodiscard]] std::string mismatch(const std::string& own, const std::string& other) const;
};

}  // namespace hvdrun::runtime
