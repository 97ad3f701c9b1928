#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/control/wait_limit.h"

/// Blocking message exchange for start-up. Failures throw Error. If the peer is at fault, the error
/// is a FailureError whose culprit the calling code must fill in.
namespace hvdrun::runtime {

void send_frame(const Fd& socket, std::string_view bytes, const WaitLimit& wait_limit = {});
std::string receive_frame(const Fd& socket, const WaitLimit& wait_limit);
void send_descriptor(const Fd& socket, const Fd& descriptor);
Fd receive_descriptor(const Fd& socket, const WaitLimit& wait_limit);

/// Handles a connection's first frame. To admit the peer, it takes the socket and returns true. To
/// reject the peer, it returns false or throws wire::Malformed.
using FirstFrameHandler = std::function<bool(Fd& socket, std::string_view frame)>;

/// Accepts connections until `count` peers are admitted. `greet` is called for each new connection,
/// may send a short frame on it, and returns the handler for the peer's first frame. A peer that is
/// silent or sends invalid data does not delay the others. Returns false if the deadline passes.
bool accept_callers(const std::vector<int>& listeners, size_t count, const WaitLimit& wait_limit,
                    const std::function<FirstFrameHandler(const Fd& socket)>& greet);

}  // namespace hvdrun::runtime
