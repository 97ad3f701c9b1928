#pragma once

#include <string>
#include <string_view>

namespace hvdrun::launcher {

/// Whether stderr has a message by which Gloo, NCCL, torch.distributed or Horovod reports a lost
/// peer. These libraries send no contract::Failure, so their messages are the only evidence.
bool tells_of_lost_peer(std::string_view stderr_tail);

/// Whether stderr has such a library's message for a timeout while waiting for another rank.
bool tells_of_timeout(std::string_view stderr_tail);

/// Whether Gloo reports that a peer sent more data than this rank's collective expected. Gloo then
/// aborts the receiver, although either rank may have made the wrong call.
bool tells_of_size_mismatch(std::string_view stderr_tail);

/// The innermost frame outside Python and its packages in the last traceback, or in the last thread
/// that faulthandler has written: "/home/me/train.py:9 in main". Empty if there is none.
std::string place_in_traceback(std::string_view stderr_tail);

}  // namespace hvdrun::launcher
