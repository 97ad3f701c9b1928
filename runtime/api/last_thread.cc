// After pthread_exit in main, a process exits with status 0 when its last thread ends. The
// runtime's threads never end, so this file makes the process exit once only they are left.

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include "base/thread.h"

namespace hvdrun::runtime {
namespace {

using ThreadNames = std::map<std::string, std::string>;  // By thread id.

ThreadNames list_threads() {
  ThreadNames names;
  std::error_code error;
  std::filesystem::directory_iterator task("/proc/self/task", error);
  for (; task != std::filesystem::end(task); task.increment(error)) {
    std::getline(std::ifstream(task->path() / "comm"), names[task->path().filename()]);
  }
  return names;
}

/// The main thread stays in the list after it has exited, and the program's threads inherit its
/// name. A name that cannot be read counts as the program's.
bool has_only_runtime_threads(ThreadNames names) {
  const auto main = names.extract(std::to_string(::getpid()));
  if (!main) return false;
  for (const auto& [id, name] : names) {
    if (!name.starts_with("hvdrun-") || name == main.mapped()) return false;
  }
  return true;
}

void exit_when_alone() {
  // One listing can miss a thread, if the one that starts it ends meanwhile.
  for (int quiet_listings = 0; quiet_listings < 3;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    quiet_listings = has_only_runtime_threads(list_threads()) ? quiet_listings + 1 : 0;
  }
  std::exit(0);
}

// It runs as the library is loaded, since init may be called on another thread.
[[gnu::constructor]] void watch_main_thread() {
  if (::syscall(SYS_gettid) != ::getpid()) return;
  // A key's destructor runs when its thread exits, but not when the process does.
  static pthread_key_t key;
  const auto on_thread_exit = [](void*) { start_thread("hvdrun-exit", exit_when_alone).detach(); };
  if (::pthread_key_create(&key, on_thread_exit) == 0) ::pthread_setspecific(key, &key);
}

}  // namespace
}  // namespace hvdrun::runtime
