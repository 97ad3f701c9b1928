#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace hvdrun {

/// Names a file that keeps a copy of this process's own messages, from now until it exits. The
/// file is created with the first message. Thread-safe, as is save_message().
void save_messages_in(std::string path);

/// Also gives each message to `listener`, which must not log. Once this returns, the listener
/// before it is no longer being called. Null stands for none.
void copy_messages_to(std::function<void(std::string_view)> listener);

/// Appends to that file, if there is one. An error is ignored, since stderr has the message too.
void save_message(std::string_view text);

}  // namespace hvdrun
