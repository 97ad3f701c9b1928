#include "runtime/host/gloo_network.h"

#include <gloo/transport/context.h>
#include <gloo/transport/tcp/address.h>
#include <gloo/transport/tcp/device.h>
#include <gloo/transport/unbound_buffer.h>
#include <sys/socket.h>

#include <condition_variable>
#include <csignal>
#include <future>
#include <map>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "base/fd.h"
#include "base/format.h"
#include "base/thread.h"
#include "runtime/host/peer_watch.h"

namespace hvdrun::runtime {
namespace {

/// The control channel and PeerWatch tell a lost peer from a slow one, which Gloo cannot.
constexpr std::chrono::milliseconds kForever = std::chrono::hours(24 * 20);

/// Gloo writes with writev() on the calling thread, which may be the program's. If the peer has
/// just gone, the SIGPIPE would end a program that has not chosen to ignore it.
class NoPipeSignal {
 public:
  NoPipeSignal() {
    ::sigemptyset(&pipe_);
    ::sigaddset(&pipe_, SIGPIPE);
    sigset_t before;
    ::pthread_sigmask(SIG_BLOCK, &pipe_, &before);
    was_blocked_ = ::sigismember(&before, SIGPIPE) == 1;
  }
  ~NoPipeSignal() {
    if (was_blocked_) return;
    const timespec at_once{};
    ::sigtimedwait(&pipe_, nullptr, &at_once);
    ::pthread_sigmask(SIG_UNBLOCK, &pipe_, nullptr);
  }
  NoPipeSignal(const NoPipeSignal&) = delete;
  NoPipeSignal& operator=(const NoPipeSignal&) = delete;

 private:
  sigset_t pipe_{};
  bool was_blocked_ = false;
};

sockaddr_storage socket_address(const std::string& bytes) {
  return gloo::transport::tcp::Address(std::vector<char>(bytes.begin(), bytes.end())).getSockaddr();
}

class GlooNetwork : public Network {
 public:
  GlooNetwork(int rank, int size, std::string address, Duration peer_timeout, PostOffice& post)
      : rank_(rank), size_(size), address_(std::move(address)), post_(post), watch_(peer_timeout) {}

  [[nodiscard]] std::string_view name() const override { return "gloo"; }

  void start(std::span<const Send> sends, std::span<const Receive> receives) override {
    guarded([&] {
      connect_new_peers(sends, receives);
      const NoPipeSignal while_writing;
      for (const Receive& piece : receives) {
        add(piece.data, piece.bytes, false).recv(piece.peer, peers_[piece.peer].received++);
      }
      for (const Send& piece : sends) {
        add(const_cast<std::byte*>(piece.data), piece.bytes, true)
            .send(piece.peer, peers_[piece.peer].sent++);
      }
    });
  }

  void finish() override {
    guarded([&] {
      for (const Pending& pending : pending_) {
        auto& buffer = *pending.buffer;
        if (!(pending.is_send ? buffer.waitSend(kForever) : buffer.waitRecv(kForever))) {
          throw Error("aborted");
        }
      }
    });
    const std::lock_guard lock(shared_->mutex);
    pending_.clear();
  }

  void abort() override {
    const std::lock_guard lock(shared_->mutex);
    shared_->aborted = true;
    shared_->changed.notify_all();
    for (const Pending& pending : pending_) {
      pending.buffer->abortWaitRecv();
      pending.buffer->abortWaitSend();
    }
  }

  [[nodiscard]] std::optional<Silence> silence() const override { return watch_.silence(); }

 private:
  /// Counting the messages gives each its own Gloo slot.
  struct Peer {
    uint64_t sent = 0;
    uint64_t received = 0;
  };
  struct Pending {
    std::unique_ptr<gloo::transport::UnboundBuffer> buffer;
    bool is_send;
  };
  /// What a connecting thread may still use after we have abandoned it.
  struct Shared {
    std::mutex mutex;
    std::condition_variable changed;
    bool aborted = false;
    bool connecting = false;
    std::string failure;
  };

  template <typename Step>
  void guarded(Step step) {
    try {
      step();
    } catch (const std::exception& error) {
      const std::lock_guard lock(shared_->mutex);
      pending_.clear();
      throw Error(sformat("Gloo: {}", error.what()));
    }
  }

  gloo::transport::UnboundBuffer& add(std::byte* data, size_t bytes, bool is_send) {
    const std::lock_guard lock(shared_->mutex);
    if (shared_->aborted) throw Error("aborted");
    pending_.push_back({context_->createUnboundBuffer(data, bytes), is_send});
    return *pending_.back().buffer;
  }

  void connect_new_peers(std::span<const Send> sends, std::span<const Receive> receives) {
    std::map<int, std::string> addresses;
    const auto introduce = [&](int peer) {
      if (!peers_.try_emplace(peer).second) return;
      if (!context_) open();
      const std::vector<char> own = context_->createPair(peer)->address().bytes();
      post_.post(peer, std::string(own.begin(), own.end()));
      addresses[peer].assign(own.begin(), own.end());
    };
    for (const Send& piece : sends) introduce(piece.peer);
    for (const Receive& piece : receives) introduce(piece.peer);
    if (addresses.empty()) return;
    for (auto& [peer, address] : addresses) {
      const std::string own = std::exchange(address, post_.collect(peer));
      watch_.expect(peer, socket_address(own), socket_address(address));
    }

    // Gloo's connect cannot be interrupted, so it runs on a thread that an abort leaves behind.
    std::unique_lock lock(shared_->mutex);
    shared_->connecting = true;
    start_thread("hvdrun-connect", [shared = shared_, context = context_, addresses] {
      connect(*shared, *context, addresses);
    }).detach();
    shared_->changed.wait(lock, [&] { return shared_->aborted || !shared_->connecting; });
    if (shared_->aborted) throw Error("aborted");
    if (!shared_->failure.empty()) throw Error(shared_->failure);
    watch_.adopt_sockets();
  }

  static void connect(Shared& shared, gloo::transport::Context& context,
                      const std::map<int, std::string>& addresses) {
    std::string failure;
    for (const auto& [peer, address] : addresses) {
      try {
        context.getPair(peer)->connect(std::vector<char>(address.begin(), address.end()));
      } catch (const std::exception& error) {
        failure = sformat("cannot connect to rank {} (Gloo needs ephemeral ports open): {}", peer,
                          error.what());
        break;
      }
    }
    const std::lock_guard lock(shared.mutex);
    shared.failure = failure;
    shared.connecting = false;
    shared.changed.notify_all();
  }

  /// Gloo's thread spins for as long as it cannot get a pair's lock. If it took the core from the
  /// holder on waking, that would be a whole time slice, so it inherits a policy that never does.
  void open() {
    // Gloo would say that it cannot find the address.
    if (!Fd(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0))) throw_errno("cannot open a socket");
    const SignalsBlocked for_its_thread;
    context_ = std::async(std::launch::async,
                          [this] {
                            never_preempt();
                            return gloo::transport::tcp::CreateDevice(address_.c_str());
                          })
                   .get()
                   ->createContext(rank_, size_);
    context_->setTimeout(kForever);
  }

  int rank_;
  int size_;
  std::string address_;
  PostOffice& post_;
  PeerWatch watch_;
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  std::shared_ptr<gloo::transport::Context> context_;
  std::map<int, Peer> peers_;
  std::vector<Pending> pending_;  // changed only under the shared mutex
};

}  // namespace

std::unique_ptr<Network> make_gloo_network(int rank, int size, std::string address,
                                           Duration peer_timeout, PostOffice& post) {
  return std::make_unique<GlooNetwork>(rank, size, std::move(address), peer_timeout, post);
}

}  // namespace hvdrun::runtime
