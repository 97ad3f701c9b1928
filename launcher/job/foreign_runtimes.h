#pragma once

#include <string_view>

namespace hvdrun::launcher {

/// Whether stderr has the words with which Gloo, NCCL, torch.distributed or Horovod say that
/// another rank has gone. They send no contract::Failure, so their words are all that there is to
/// go by.
bool tells_of_lost_peer(std::string_view stderr_tail);

/// Whether stderr has the words with which one of them gives up waiting for another rank.
bool tells_of_timeout(std::string_view stderr_tail);

}  // namespace hvdrun::launcher
