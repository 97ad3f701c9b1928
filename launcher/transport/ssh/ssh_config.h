#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace hvdrun::transport {

/// OpenSSH's pattern lists: * and ? are wildcards, and a match of a pattern after ! excludes.
bool matches_patterns(const std::vector<std::string>& patterns, const std::string& host);

/// What ssh_config says about one host. Keys are in lower case.
struct HostConfig {
  /// The first setting of a key wins, except that identity files add up.
  std::map<std::string, std::vector<std::string>> values;
  /// Something that only ssh can evaluate and that may apply, such as a Match block.
  std::string undecided;

  [[nodiscard]] std::optional<std::string> get(const std::string& key) const;
};

/// Reads enough of ssh_config to know whether libssh can do what it asks. libssh's own reader
/// cannot tell: it skips in silence whatever it does not implement.
class SshConfig {
 public:
  /// Earlier calls take precedence. A missing file is skipped. Relative Includes start from
  /// `include_base`, and those with "~/" from `home`.
  void add_file(const std::string& path, const std::string& include_base, const std::string& home);
  /// One setting for all hosts, as after `ssh -o`. Throws InputError if it is not one.
  void add_option(const std::string& option);

  [[nodiscard]] HostConfig lookup(const std::string& host) const;

 private:
  /// The pattern lists of the enclosing Host lines; more than one inside an Include.
  using Scope = std::vector<std::vector<std::string>>;
  struct Setting {
    Scope scope;
    std::string key;  ///< Empty where the line is beyond us; then `words` describes it.
    std::vector<std::string> words;
  };

  void read(const std::string& path, const std::string& include_base, const std::string& home,
            const Scope& outer, int depth);

  std::vector<Setting> settings_;
  int files_read_ = 0;
};

}  // namespace hvdrun::transport
