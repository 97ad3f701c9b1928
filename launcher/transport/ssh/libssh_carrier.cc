#include "launcher/transport/ssh/libssh_carrier.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "base/format.h"
#include "base/thread.h"
#include "launcher/transport/carrier/child.h"
#include "launcher/transport/ssh/libssh_session.h"

namespace hvdrun::transport {
namespace {

/// Opens the socket here rather than in libssh, so that a wait for a stuck ssh-agent can be
/// interrupted.
Fd connect_to_key_agent() {
  const char* path = std::getenv("SSH_AUTH_SOCK");
  sockaddr_un address{.sun_family = AF_UNIX};
  if (!path || std::strlen(path) >= sizeof address.sun_path) return {};
  std::memcpy(address.sun_path, path, std::strlen(path));
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (::connect(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0)
    return {};
  ::fcntl(socket.get(), F_SETFL, 0);
  return socket;
}

class LibsshCarrier : public Carrier {
 public:
  LibsshCarrier(EventLoop& loop, Fd server, SshSettings settings, std::string command,
                TimePoint deadline)
      : settings_(std::move(settings)),
        server_(std::move(server)),
        key_agent_(settings_.use_agent ? connect_to_key_agent() : Fd()),
        timer_(loop) {
    std::tie(near_, far_) = make_socket_pair();
    set_nonblocking(near_.get());
    set_nonblocking(far_.get());
    timer_.after(deadline - Clock::now(), [this] {
      timed_out_ = !logged_in_;
      if (!timed_out_) return key_agent_.reset();
      interrupt();
    });
    thread_ = start_thread("hvdrun-ssh", [this, command = std::move(command)] { run(command); });
  }

  ~LibsshCarrier() override {
    if (!logged_in_) interrupt();
    near_.reset();
    if (thread_.joinable()) thread_.join();
  }

  [[nodiscard]] int fd() const override { return near_.get(); }
  [[nodiscard]] std::string kind() const override { return "libssh"; }
  [[nodiscard]] bool logged_in() const override { return logged_in_; }

  [[nodiscard]] std::string diagnostics() override {
    const std::lock_guard lock(mutex_);
    return stderr_tail_;
  }

  void explain_end(std::function<void(Ending)> callback) override {
    thread_.join();
    if (timed_out_) {
      ending_.failure = make_timeout(
          settings_.timeout, sformat(": port {} is open, but the login stalls", settings_.port));
      ending_.failure->hint = "Check that sshd is what listens there, and that ssh-agent answers.";
    }
    timer_.after({}, [ending = ending_, callback = std::move(callback)] { callback(ending); });
  }

 private:
  void run(const std::string& command) {
    {
      LibsshSession session(settings_, server_.get(), key_agent_.get());
      ending_.failure = session.start(command);
      if (!ending_.failure) {
        logged_in_ = true;
        ending_.status = session.relay(far_.get(), [this](std::string_view bytes) {
          const std::lock_guard lock(mutex_);
          append_to_tail(stderr_tail_, bytes);
        });
      }
    }
    far_.reset();
  }

  void interrupt() {
    ::shutdown(server_.get(), SHUT_RDWR);
    ::shutdown(key_agent_.get(), SHUT_RDWR);
  }

  const SshSettings settings_;
  Fd server_;
  Fd key_agent_;
  Fd near_;
  Timer timer_;
  bool timed_out_ = false;

  // Only the thread uses these until it is joined.
  Fd far_;
  Ending ending_;

  std::atomic<bool> logged_in_ = false;
  std::mutex mutex_;
  std::string stderr_tail_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Carrier> run_through_libssh(EventLoop& loop, Fd server, SshSettings settings,
                                            std::string command, TimePoint deadline) {
  return std::make_unique<LibsshCarrier>(loop, std::move(server), std::move(settings),
                                         std::move(command), deadline);
}

}  // namespace hvdrun::transport
