#pragma once

#include <string>
#include <vector>

#include "launcher/protocol/account.h"
#include "launcher/transport/carrier/options.h"
#include "launcher/transport/ssh/ssh_config.h"

namespace hvdrun::transport {

enum class HostKeyPolicy { kAcceptNew, kKnownOnly, kAcceptAny };

/// How to log in to one host: its own fields, then the flags, then ssh_config.
struct SshSettings {
  std::string host_name;  ///< What to resolve.
  int port = 22;
  int family = 0;  ///< AF_UNSPEC, AF_INET or AF_INET6.
  std::string user;
  Duration timeout{};

  std::vector<std::string> chosen_keys;   ///< Tried before the agent's.
  std::vector<std::string> default_keys;  ///< Tried last.
  bool use_agent = true;

  HostKeyPolicy policy = HostKeyPolicy::kAcceptNew;
  std::string key_alias;
  std::vector<std::string> known_hosts_files;
  std::string file_for_new_keys;  ///< Empty for none.
  bool hash_new_keys = false;

  /// The name may lead elsewhere than it resolves to here.
  bool redirected = false;
  /// A setting that only the ssh program honours; empty if there is none.
  std::string wants_program;
  /// Such a setting, if ignoring it could reach the wrong machine or trust the wrong key.
  std::string needs_program;
};

SshSettings make_ssh_settings(const Destination& destination, const Options& options,
                              const HostConfig& config, const Account& account);

}  // namespace hvdrun::transport
