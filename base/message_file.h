#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace hvdrun {

/// Sets the file to which save_message() appends hvdrun's own messages for the rest of this
/// process's life. The file is created with the first message. Thread-safe.
void save_messages_in(std::string path);

/// Makes save_message() also pass each message to `listener`, which must not log. Null removes the
/// listener. Once this returns, no call to the previous listener is in progress.
void copy_messages_to(std::function<void(std::string_view)> listener);

/// Passes `text` to the listener and appends it to the file, if they are set. Write errors are
/// ignored, since stderr has the message too. Thread-safe.
void save_message(std::string_view text);

}  // namespace hvdrun
