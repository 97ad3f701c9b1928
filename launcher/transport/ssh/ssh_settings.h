#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/transport/carrier/options.h"

namespace hvdrun::transport {

/// A host's ssh_config as `ssh -G` prints it. Maps each lower-case keyword to its values, one for
/// each line.
using HostConfig = std::map<std::string, std::vector<std::string>>;

HostConfig parse_host_config(std::string_view text);

/// Returns an empty string for a file that is missing or that the user may not read, as ssh does.
/// Any other failure throws Error, since going on without the file could drop a restriction.
std::string read_ssh_file(const std::string& path);

enum class HostKeyPolicy { kAcceptNew, kKnownOnly, kAcceptAny };

HostKeyPolicy host_key_policy(const HostConfig& config);

/// What the known_hosts files say about one host.
struct KnownKeys {
  std::string lines;        ///< In the format of known_hosts, with "*" for the host.
  std::string first_place;  ///< The file and line number of the first entry.
  /// The lines were recorded for the same name on port 22. As in ssh, a different key then counts
  /// as new, not as changed.
  bool for_default_port = false;
};

/// How to log in to one host.
struct SshSettings {
  std::string host_name;  ///< What to resolve.
  int port = 22;
  int family = 0;  ///< AF_UNSPEC, AF_INET or AF_INET6.
  std::string user;
  Duration timeout{};

  // Comma-separated lists of the allowed algorithms.
  std::string key_exchanges;
  std::string ciphers;
  std::string macs;
  std::string host_key_algorithms;
  std::string user_key_algorithms;
  int min_rsa_bits = 0;  ///< This and the next two are 0 for the default.
  uint64_t rekey_bytes = 0;
  uint32_t rekey_seconds = 0;

  std::vector<std::string> chosen_keys;   ///< Tried before the keys in ssh-agent.
  std::vector<std::string> default_keys;  ///< Tried last.
  bool use_agent = true;

  HostKeyPolicy policy = HostKeyPolicy::kKnownOnly;
  std::string key_alias;
  std::vector<std::string> known_hosts_files;
  std::string file_for_new_keys;  ///< Empty for none.
  bool hash_new_keys = false;
  KnownKeys known_keys;

  /// HostName, ProxyJump or ProxyCommand may send the connection somewhere other than where the
  /// destination's name resolves to on this machine.
  bool redirected = false;
  /// ssh is given the file SshProgram::jump_config().
  bool uses_jump_config = false;
  /// A setting that only the ssh program honours; empty if there is none.
  std::string wants_program;
  /// Like `wants_program`, for a setting that may be a restriction, so libssh must not be used.
  std::string needs_program;

  void require_program(const std::string& why) { wants_program = needs_program = why; }
};

/// `defaults` is what `config` would be if the user had set nothing. If they differ in a setting
/// that this function does not know, the result requires the ssh program.
SshSettings make_ssh_settings(const Destination& destination, const Options& options,
                              const HostConfig& config, const HostConfig& defaults);

}  // namespace hvdrun::transport
