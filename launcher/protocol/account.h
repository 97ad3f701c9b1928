#pragma once

#include <string>

namespace hvdrun::transport {

struct Account {
  std::string name;
  std::string home;
};

/// From the password database, as for ssh. Containers often run under an id that has no entry;
/// then $USER and $HOME stand in.
const Account& local_account();

constexpr int kDefaultAgentPort = 7433;

/// The key that MPIJob gives to every pod of a job.
inline std::string default_agent_key_file() { return local_account().home + "/.ssh/id_rsa"; }

}  // namespace hvdrun::transport
