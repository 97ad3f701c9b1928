#pragma once

#include <optional>
#include <string>
#include <vector>

namespace hvdrun::transport {

/// The hosts that match the same ssh_config patterns as one given host, so that `ssh -G` prints the
/// same settings for them. This class interprets no setting, and leaves a host out if in doubt.
class AlikeHosts {
 public:
  /// `texts` holds the contents of all files that ssh read for `host`, and the -o options. Returns
  /// nullopt if a setting may depend on the host's name other than through a pattern.
  static std::optional<AlikeHosts> of(const std::string& host,
                                      const std::vector<std::string>& texts);

  [[nodiscard]] bool includes(const std::string& other) const;

 private:
  explicit AlikeHosts(std::string host) : host_(std::move(host)) {}

  /// Collects the patterns of one file. Returns false if the patterns alone do not determine the
  /// settings.
  bool read(const std::string& text);
  /// Returns whether any of the added patterns matches `host_`.
  bool add_patterns(const std::vector<std::string>& words);

  std::string host_;
  std::vector<std::string> patterns_;  ///< From all Host and Match lines, without any '!'.
};

}  // namespace hvdrun::transport
