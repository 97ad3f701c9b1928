#pragma once

#include <string>
#include <string_view>

namespace hvdrun::launcher {

/// Whether stderr has the words with which Gloo, NCCL, torch.distributed or Horovod say that
/// another rank has gone. They send no contract::Failure, so their words are all that there is to
/// go by.
bool tells_of_lost_peer(std::string_view stderr_tail);

/// Whether stderr has the words with which one of them gives up waiting for another rank.
bool tells_of_timeout(std::string_view stderr_tail);

/// Whether Gloo says that a peer has sent more data than this rank's collective expected. It then
/// aborts the receiver, though either of the two may have made the wrong call.
bool tells_of_size_mismatch(std::string_view stderr_tail);

/// The innermost frame outside Python and its packages in the last traceback, or in the last thread
/// that faulthandler has written: "/home/me/train.py:9 in main". Empty if there is none.
std::string place_in_traceback(std::string_view stderr_tail);

}  // namespace hvdrun::launcher
