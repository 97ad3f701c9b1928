#include "base/message_file.h"

#include <fcntl.h>

#include <mutex>

#include "base/fd.h"

namespace hvdrun {
namespace {

struct MessageFile {
  std::mutex mutex;
  std::string path;
  std::function<void(std::string_view)> listener;
};

/// It is never destroyed, since another thread may log while the process exits.
MessageFile& message_file() {
  static auto* const file = new MessageFile;
  return *file;
}

}  // namespace

void save_messages_in(std::string path) {
  const std::lock_guard lock(message_file().mutex);
  message_file().path = std::move(path);
}

void copy_messages_to(std::function<void(std::string_view)> listener) {
  const std::lock_guard lock(message_file().mutex);
  message_file().listener = std::move(listener);
}

void save_message(std::string_view text) {
  std::unique_lock lock(message_file().mutex);
  if (message_file().listener) message_file().listener(text);
  const std::string path = message_file().path;
  lock.unlock();
  if (path.empty()) return;
  const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (file) write_all(file.get(), text);
}

}  // namespace hvdrun
