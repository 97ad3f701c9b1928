#pragma once

#include <string>

#include "base/format.h"

namespace hvdrun::runtime {

/// Increment this with any change to what ranks send each other: the handshake, the peer
/// connections, runtime/ops/messages.h or the layout of shared memory.
inline constexpr int kWireVersion = 4;

/// Ranks form a job only if this text is the same on all of them. It includes the release number,
/// because different releases of the Python package may issue different collectives.
inline std::string own_version() {
  return sformat("{} (wire protocol {})", HVDRUN_VERSION, kWireVersion);
}

/// `first` and `second` describe the two ranks, as in "rank 0 on node1".
inline std::string version_mismatch(const std::string& first, const std::string& first_version,
                                    const std::string& second, const std::string& second_version) {
  return sformat("{} runs hvdrun {}, but {} runs {}\n  Install one version on all hosts.", first,
                 first_version, second, second_version);
}

}  // namespace hvdrun::runtime
