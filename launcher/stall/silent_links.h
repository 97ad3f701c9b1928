#pragma once

#include <string>
#include <vector>

#include "launcher/inspection/inspector.h"

namespace hvdrun::launcher::stall {

/// Ranks of one host have sent data to another machine, which acknowledges none of it.
struct SilentLink {
  std::string from;
  std::string to;          ///< A host's name, or an address that matches no single host of the job.
  std::vector<int> ranks;  ///< The senders.
  bool is_inside_job = false;
};

/// Links between hosts of the job come first.
std::vector<SilentLink> find_silent_links(const Inspection& inspection);

/// The one host that all silent links inside the job have in common, or "". A single link therefore
/// blames neither of its ends.
std::string common_host(const std::vector<SilentLink>& links);

}  // namespace hvdrun::launcher::stall
