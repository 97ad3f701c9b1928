#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/control/patience.h"

/// The blocking exchanges of start-up. Failures throw Error. If the other end is at fault, that is
/// a FailureError, whose culprit is for the caller to fill in.
namespace hvdrun::runtime {

void send_frame(const Fd& socket, std::string_view bytes);
std::string receive_frame(const Fd& socket, const Patience& patience);
void send_descriptor(const Fd& socket, const Fd& descriptor);
Fd receive_descriptor(const Fd& socket, const Patience& patience);

/// Accepts connections until `admit` has returned true for the first frame of `count` of them.
/// One that is silent or sends rubbish holds nobody up. False if patience runs out.
bool accept_guests(const std::vector<int>& listeners, size_t count, const Patience& patience,
                   const std::function<bool(Fd& socket, std::string_view frame)>& admit);

}  // namespace hvdrun::runtime
