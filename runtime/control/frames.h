#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/control/patience.h"

/// The blocking exchanges of start-up. Failures throw Error. If the other end is at fault, that is
/// a FailureError, whose culprit is for the caller to fill in.
namespace hvdrun::runtime {

void send_frame(const Fd& socket, std::string_view bytes, const Patience& patience = {});
std::string receive_frame(const Fd& socket, const Patience& patience);
void send_descriptor(const Fd& socket, const Fd& descriptor);
Fd receive_descriptor(const Fd& socket, const Patience& patience);

/// Takes the socket and returns true to admit a caller. It may throw wire::Malformed to refuse.
using FirstFrameHandler = std::function<bool(Fd& socket, std::string_view frame)>;

/// Accepts connections until `count` callers are admitted. `greet` gets each new connection, may
/// send a short frame on it, and returns the handler for the caller's first frame. A caller that is
/// silent or sends rubbish holds nobody up. False if patience runs out.
bool accept_callers(const std::vector<int>& listeners, size_t count, const Patience& patience,
                    const std::function<FirstFrameHandler(const Fd& socket)>& greet);

}  // namespace hvdrun::runtime
