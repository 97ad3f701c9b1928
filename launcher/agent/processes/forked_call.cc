#include "launcher/agent/processes/forked_call.h"

#include <unistd.h>

#include "launcher/agent/processes/spawn.h"

namespace hvdrun::agent {
namespace {

/// An exception must not unwind into the child's copy of the agent.
[[noreturn]] void answer_on(int fd, const std::function<std::string()>& work) noexcept {
  ::dup2(fd, STDOUT_FILENO);
  close_other_descriptors();
  ::_exit(write_all(STDOUT_FILENO, work()) ? 0 : 1);
}

}  // namespace

ForkedCall::ForkedCall(EventLoop& loop, const std::function<std::string()>& work,
                       std::function<void(const std::string&)> done)
    : done_(std::move(done)) {
  Pipe pipe = make_pipe();
  if (fork_child() == 0) answer_on(pipe.write.get(), work);
  pipe_ = std::move(pipe.read);
  set_nonblocking(pipe_.get());
  watcher_ = std::make_unique<FdWatcher>(loop, pipe_.get());
  watcher_->on_readable([this] { read_answer(); });
}

void ForkedCall::read_answer() {
  char buffer[16384];
  const ssize_t count = ::read(pipe_.get(), buffer, sizeof buffer);
  if (count > 0) answer_.append(buffer, count);
  if (count != 0) return;
  watcher_.reset();
  pipe_.reset();
  done_(answer_);
}

}  // namespace hvdrun::agent
