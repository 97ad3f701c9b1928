#include "launcher/agent/debug/debug_relay.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/format.h"
#include "launcher/agent/hook/python_hook.h"
#include "launcher/agent/processes/descendants.h"
#include "launcher/protocol/channel.h"

namespace hvdrun::agent {

struct DebugRelay::Session {
  Fd socket;
  pid_t pid = 0;
  std::optional<protocol::Channel> channel;
};

DebugRelay::DebugRelay(EventLoop& loop, const Scratch& scratch, ProcessTable& processes, Send send)
    : loop_(loop), scratch_(scratch), processes_(processes), send_(std::move(send)) {}

DebugRelay::~DebugRelay() = default;

void DebugRelay::listen() {
  if (listener_) return;
  // The path of a socket is limited to 107 bytes, and TMPDIR may be longer.
  const Fd folder(::open(hook_folder(scratch_).c_str(), O_PATH | O_CLOEXEC));
  sockaddr_un address{.sun_family = AF_UNIX};
  sformat("/proc/self/fd/{}/debugger", folder.get())
      .copy(address.sun_path, sizeof address.sun_path - 1);
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket || ::bind(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    return;
  }
  listener_ = std::move(socket);
  watcher_.emplace(loop_, listener_.get());
  watcher_->on_readable([this] { accept(); });
}

void DebugRelay::accept() {
  // Each rank has its pipes, and any number of its threads and children may have stopped.
  reserve_descriptors(12 * processes_.ranks().size() + sessions_.size() + 1);
  Fd socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  ucred peer{};
  socklen_t size = sizeof peer;
  if (!socket || ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return;

  const uint32_t number = ++last_session_;
  const int rank = rank_of(peer.pid);
  Session& session = *(sessions_[number] = std::make_unique<Session>());
  session.socket = std::move(socket);
  session.pid = peer.pid;
  const auto pass_on = [this, number, rank](std::string_view frame) {
    // What the rank has printed so far belongs above its prompt.
    processes_.drain_output(protocol::ProcessId::rank(rank));
    send_(protocol::FromDebugger{number, rank, std::string(frame)});
  };
  const auto end = [this, number, rank](protocol::Channel::End) {
    send_(protocol::FromDebugger{number, rank});
    sessions_.erase(number);
  };
  session.channel.emplace(loop_, session.socket.get(), session.socket.get(),
                          protocol::Channel::Callbacks{pass_on, end});
}

int DebugRelay::rank_of(pid_t pid) const {
  const std::vector<ProcessEntry> all = descendants_of(::getpid());
  for (const RunningRank& rank : processes_.ranks()) {
    const std::vector<ProcessEntry> own = processes_of_rank(all, rank.pid);
    if (std::ranges::find(own, pid, &ProcessEntry::pid) != own.end()) return rank.index;
  }
  return -1;
}

void DebugRelay::handle(const protocol::ToDebugger& message) {
  const auto found = sessions_.find(message.session);
  if (found == sessions_.end()) return;
  Session& session = *found->second;
  if (!message.frame.empty()) return session.channel->send(message.frame);
  // The id is 0 for a process outside the agent's pid namespace.
  if (session.pid > 0) ::kill(session.pid, SIGINT);
}

void DebugRelay::handle(const protocol::Debugging& message) const {
  if (!scratch_.exists()) return;
  const std::string path = debugging_marker(scratch_);
  if (message.active) {
    const Fd created(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  } else {
    ::unlink(path.c_str());
  }
}

}  // namespace hvdrun::agent
