#pragma once

#include <functional>
#include <string>

#include "contract/rank_status.h"

namespace hvdrun::runtime {

/// Answers `hvdrun status` from a thread that sleeps on the launcher's rendezvous until it is
/// asked, and that ends with the job. `current` throws Error while there is nothing to say.
void start_status_service(std::string address, int port,
                          std::function<contract::RankStatus()> current);

}  // namespace hvdrun::runtime
