#include "launcher/agent/probe/probe.h"

#include <unistd.h>

#include "launcher/agent/probe/inspection.h"
#include "launcher/agent/processes/spawn.h"

namespace hvdrun::agent {
namespace {

using Answer = std::variant<protocol::HostReport, std::string>;

Answer answer_for(const protocol::Setup& setup, const HostEnvironment& host) {
  try {
    return inspect_host(setup, host);
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace

Probe::Probe(EventLoop& loop, const protocol::Setup& setup, const HostEnvironment& host,
             std::function<void(protocol::HostReport)> done)
    : done_(std::move(done)) {
  Pipe pipe = make_pipe();
  if (fork_child() == 0) {
    ::dup2(pipe.write.get(), STDOUT_FILENO);
    close_other_descriptors();
    ::_exit(write_all(STDOUT_FILENO, wire::encode(answer_for(setup, host))) ? 0 : 1);
  }
  pipe_ = std::move(pipe.read);
  set_nonblocking(pipe_.get());
  watcher_ = std::make_unique<FdWatcher>(loop, pipe_.get());
  watcher_->on_readable([this] { read_answer(); });
}

void Probe::read_answer() {
  char buffer[16384];
  const ssize_t count = ::read(pipe_.get(), buffer, sizeof buffer);
  if (count > 0) answer_.append(buffer, count);
  if (count != 0) return;
  watcher_.reset();
  pipe_.reset();
  if (answer_.empty()) throw Error("its probe ended without an answer");
  auto answer = wire::decode<Answer>(answer_);
  if (const auto* error = std::get_if<std::string>(&answer)) {
    throw Error("its probe failed: " + *error);
  }
  done_(std::get<protocol::HostReport>(std::move(answer)));
}

}  // namespace hvdrun::agent
