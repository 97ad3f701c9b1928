#pragma once

#include <string>

#include "contract/variables.h"
#include "launcher/protocol/environment.h"
#include "rendezvous_server/client.h"
#include "rendezvous_server/message.h"

namespace hvdrun::mpi {

/// Passes messages between the helper processes of an MPI job through the job's rendezvous store.
/// Each message is keyed by a topic and a host.
class HelperMailbox {
 public:
  explicit HelperMailbox(const protocol::Environment& environment)
      : store_(environment.at(contract::kRendezvousAddressVariable),
               std::stoi(environment.at(contract::kRendezvousPortVariable))) {}

  void post(const std::string& topic, const std::string& host, const std::string& bytes) const {
    store_.put(kScope + topic, host, bytes);
  }

  /// Has no deadline: a helper is killed when the job ends.
  std::string await(const std::string& topic, const std::string& host) const {
    // Wait as the launcher, so that a rank's exit does not abort the wait: Hydra starts some ranks
    // before it has reached all hosts.
    return store_.wait(kScope + topic, host, nullptr, rendezvous::kLauncher);
  }

 private:
  static constexpr const char* kScope = "hvdrun-mpi-";
  rendezvous::Client store_;
};

}  // namespace hvdrun::mpi
