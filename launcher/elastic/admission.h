#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "launcher/hosts/address_choice.h"
#include "launcher/hosts/agent_connection.h"
#include "launcher/hosts/layout.h"

namespace hvdrun::elastic {

using launcher::AgentConnection;

/// One new host and some that are in use try each other's addresses, while the job goes on. Their
/// agents must be listening. Loop thread only.
class Admission {
 public:
  struct Party {
    AgentConnection* connection = nullptr;
    const launcher::JobHost* host = nullptr;
    bool settled = false;  ///< Only the interface that it has is tried.
    uint16_t port = 0;
    std::string token;
  };

  /// Gets an interface for each party, or else the reason. It may destroy this object.
  using Done = std::function<void(std::vector<device_probe::Interface>, const std::string& why)>;

  /// The calls are numbered from `first_number`, to tell their answers from those of an earlier
  /// admission. Throws InputError if the filter leaves a host no address.
  Admission(EventLoop& loop, std::vector<Party> parties, const launcher::InterfaceFilter& filter,
            int first_number, Duration limit, Done done);

  void answered(int agent, const protocol::Dialed& answer);
  /// The position of the agent among the parties.
  [[nodiscard]] std::optional<int> position_of(int agent) const;

 private:
  void decide(bool out_of_time);

  std::vector<Party> parties_;
  int first_number_;
  Done done_;
  launcher::AddressChoice choice_;
  launcher::AddressChoice::Patience patience_ = launcher::AddressChoice::Patience::kWait;
  Timer patience_timer_;
  Timer limit_timer_;
};

/// For the job's first host, which nobody can call yet: the address most likely to serve later.
device_probe::Interface likely_address(const launcher::JobHost& host,
                                       const launcher::InterfaceFilter& filter);

}  // namespace hvdrun::elastic
