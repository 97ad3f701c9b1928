#include "launcher/transport/carrier/child.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <mutex>

#include "base/error.h"

namespace hvdrun::transport {
namespace {

using namespace std::chrono_literals;

/// A process that outlives its Child object is reaped by a later call, once it has exited.
void reap_later(pid_t pid) {
  static std::mutex mutex;
  static std::vector<pid_t> pending;
  const std::lock_guard lock(mutex);
  pending.push_back(pid);
  std::erase_if(pending, [](pid_t each) { return ::waitpid(each, nullptr, WNOHANG) != 0; });
}

pid_t spawn(const std::vector<std::string>& argv, int stream, int errors) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, stream, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, stream, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
  // libssh opens sockets without close-on-exec.
#if __GLIBC_PREREQ(2, 34)
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
#else
  std::error_code no_proc;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", no_proc)) {
    const int fd = std::stoi(entry.path().filename());
    if (fd > STDERR_FILENO) posix_spawn_file_actions_addclose(&actions, fd);
  }
#endif

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  std::vector<char*> words;
  words.reserve(argv.size() + 1);
  for (const auto& word : argv) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  pid_t pid = -1;
  const int error =
      ::posix_spawnp(&pid, argv.at(0).c_str(), &actions, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw_errno("cannot run " + argv[0], error);
  return pid;
}

}  // namespace

Child::Child(EventLoop& loop, const std::vector<std::string>& argv) : exit_timer_(loop) {
  auto [ours, theirs] = make_socket_pair();
  Pipe errors = make_pipe();
  pid_ = spawn(argv, theirs.get(), errors.write.get());
  stream_ = std::move(ours);
  stderr_ = std::move(errors.read);
  set_nonblocking(stream_.get());
  set_nonblocking(stderr_.get());
  stderr_watcher_ = std::make_unique<FdWatcher>(loop, stderr_.get());
  stderr_watcher_->on_readable([this] { read_stderr(); });
}

Child::~Child() {
  if (!status_) reap_later(pid_);
}

std::string Child::stderr_tail() {
  read_stderr();
  return tail_;
}

void Child::read_stderr() {
  char block[65536];  // A whole pipe.
  const ssize_t got = ::read(stderr_.get(), block, sizeof block);
  if (got > 0) append_to_tail(tail_, {block, static_cast<size_t>(got)});
  if (got > 0 && on_stderr_) on_stderr_({block, static_cast<size_t>(got)});
  if (got == 0) stderr_watcher_->on_readable(nullptr);
}

void Child::on_exit(std::function<void(int)> callback) {
  on_exit_ = std::move(callback);
  poll_exit(0ms);
}

// Callers ask once the stream has ended, when the exit is a moment away. SIGCHLD belongs to the
// launcher as a whole, and pidfds are missing from kernels that clusters still run.
void Child::poll_exit(Duration pause) {
  exit_timer_.after(pause, [this, pause] {
    int status = 0;
    const pid_t result = status_ ? -1 : ::waitpid(pid_, &status, WNOHANG);
    if (result == 0) return poll_exit(std::min<Duration>(2 * pause + 500us, 200ms));
    if (result > 0) status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    if (!status_) status_ = 255;  // Something else has reaped it.
    std::exchange(on_exit_, nullptr)(*status_);
  });
}

void Child::terminate(int signal) {
  siginfo_t info{};
  const bool still_ours =
      !status_ && ::waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
  if (still_ours) ::kill(-pid_, signal);
}

void append_to_tail(std::string& tail, std::string_view bytes) {
  constexpr size_t kLimit = 8192;
  tail += bytes;
  if (tail.size() > kLimit) tail.erase(0, tail.size() - kLimit);
}

}  // namespace hvdrun::transport
