#include "launcher/agent/processes/process.h"

#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "launcher/agent/processes/error_file.h"
#include "launcher/agent/processes/out_of_memory.h"

namespace hvdrun::agent {
namespace {

using protocol::Stream;

constexpr size_t kChunkBytes = size_t{64} << 10;
constexpr Stream kStreams[] = {Stream::kStdout, Stream::kStderr};

}  // namespace

void Process::End::open(EventLoop& loop, Fd pipe_end) {
  fd = std::move(pipe_end);
  set_nonblocking(fd.get());
  watcher = std::make_unique<FdWatcher>(loop, fd.get());
}

void Process::End::close() {
  watcher.reset();
  fd.reset();
}

Process::Process(EventLoop& loop, const protocol::Spawn& request, const SpawnOptions& options,
                 PipedChild child, Send send)
    : id_(request.id),
      send_(std::move(send)),
      pid_(child.pid),
      earlier_memory_kills_(out_of_memory_kills()),
      error_file_(error_file_in(options.environment)),
      credit_(request.output_window) {
  if (child.input) input_.open(loop, std::move(child.input));
  outputs_[0].open(loop, std::move(child.output));
  outputs_[1].open(loop, std::move(child.errors));
  watch_output();
}

void Process::add_credit(int64_t bytes) {
  const bool had_credit = credit_ > 0;
  credit_ += bytes;
  if (had_credit != (credit_ > 0)) watch_output();
}

void Process::watch_output() {
  // Stderr is watched first and always gets a turn, so that a flood on stdout cannot starve it.
  if (credit_ > 0) relay(Stream::kStderr, kChunkBytes);
  for (const Stream stream : kStreams) {
    const auto& watcher = outputs_[static_cast<int>(stream)].watcher;
    if (!watcher) continue;
    if (credit_ > 0) {
      watcher->on_readable([this, stream] {
        relay(stream, kChunkBytes);
        if (credit_ <= 0) watch_output();
      });
    } else {
      watcher->on_readable(nullptr);
    }
  }
}

size_t Process::relay(Stream stream, size_t limit) {
  End& end = outputs_[static_cast<int>(stream)];
  if (!end.fd) return 0;
  char buffer[kChunkBytes];
  const ssize_t count = ::read(end.fd.get(), buffer, std::min(limit, sizeof buffer));
  if (count <= 0) {
    if (count == 0 || (errno != EAGAIN && errno != EINTR)) end.close();
    return 0;
  }
  if (stream == Stream::kStderr) stderr_tail_.append({buffer, static_cast<size_t>(count)});
  last_output_ = Clock::now();
  credit_ -= count;
  send_(protocol::Output{id_, stream, std::string(buffer, count)});
  return count;
}

void Process::drain() {
  for (const Stream stream : kStreams) {
    int left = 0;
    ::ioctl(outputs_[static_cast<int>(stream)].fd.get(), FIONREAD, &left);
    while (left > 0) {
      const size_t count = relay(stream, left);
      left = count == 0 ? 0 : left - static_cast<int>(count);
    }
  }
  if (credit_ <= 0) watch_output();
}

void Process::give_input(const std::string& bytes) {
  if (!input_.fd) return;
  if (bytes.empty()) return input_.close();
  unwritten_input_ = bytes;
  input_.watcher->on_writable([this] { write_input(); });
}

void Process::write_input() {
  const ssize_t count = ::write(input_.fd.get(), unwritten_input_.data(), unwritten_input_.size());
  if (count < 0) {
    if (errno != EAGAIN && errno != EINTR) input_.close();
    return;
  }
  unwritten_input_.erase(0, count);
  if (!unwritten_input_.empty()) return;
  input_.watcher->on_writable(nullptr);
  send_(protocol::InputTaken{});
}

void Process::reaped(int wait_status) {
  input_.close();
  protocol::Exit& exit = exit_.emplace(protocol::Exit{.id = id_, .stopped = stopped_});
  if (WIFSIGNALED(wait_status)) {
    exit.signal = WTERMSIG(wait_status);
  } else {
    exit.code = WEXITSTATUS(wait_status);
  }
  // A wrapper script passes its child's SIGKILL on as code 137.
  exit.out_of_memory =
      exit.status() == 128 + SIGKILL && out_of_memory_kills() > earlier_memory_kills_;
}

void Process::report_exit() {
  if (!exit_ || std::exchange(reported_, true)) return;
  drain();
  if (exit_->status() != 0) {
    exit_->stderr_tail = stderr_tail_.text();
    exit_->recorded_error = read_error_file(error_file_);
  }
  send_(*exit_);
}

}  // namespace hvdrun::agent
