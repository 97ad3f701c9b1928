#pragma once

#include <libssh/libssh.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "launcher/protocol/connect_failure.h"
#include "launcher/transport/ssh/ssh_settings.h"

namespace hvdrun::transport {

using SshKey = std::unique_ptr<ssh_key_struct, decltype(&ssh_key_free)>;

/// The keys on record for one host, and the policy for the one it shows. libssh's own check knows
/// no accept-new, alias or second file, and refuses names with an underscore.
class KnownHosts {
 public:
  explicit KnownHosts(const SshSettings& settings);

  /// A certificate authority vouches for this host, which only the ssh program can check.
  [[nodiscard]] bool has_authority() const { return has_authority_; }

  /// Host key algorithms with those on record first, so that the host shows a key that we know.
  /// Empty if none is on record.
  [[nodiscard]] std::string preferred_algorithms() const;

  /// Nothing if the key is acceptable. A new key is recorded, if the file can be written.
  [[nodiscard]] std::optional<Failure> verify(ssh_key key) const;

 private:
  struct Entry {
    SshKey key;
    std::string place;
  };

  void read_line(const std::string& line, const std::string& place);
  void record(ssh_key key) const;

  const SshSettings& settings_;
  std::string bare_name_;
  std::string name_;  ///< With the port, unless that is 22.
  std::vector<Entry> known_;
  std::vector<Entry> known_without_port_;
  std::vector<Entry> revoked_;
  bool has_authority_ = false;
};

}  // namespace hvdrun::transport
