#pragma once

#include <string>

namespace hvdrun::transport {

struct Account {
  std::string name;
  std::string home;
};

/// Returns this user's account from the password database, as ssh does. Falls back on $USER and
/// $HOME if the user id has no entry, as is common in containers.
const Account& local_account();

constexpr int kDefaultAgentPort = 7433;

/// The key that MPIJob gives to every pod of a job.
inline std::string default_agent_key_file() { return local_account().home + "/.ssh/id_rsa"; }

}  // namespace hvdrun::transport
