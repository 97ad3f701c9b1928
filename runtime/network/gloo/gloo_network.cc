#include "runtime/network/gloo/gloo_network.h"

#include <gloo/common/error.h>
#include <gloo/transport/context.h>
#include <gloo/transport/tcp/device.h>
#include <gloo/transport/unbound_buffer.h>
#include <sys/socket.h>

#include <atomic>
#include <csignal>
#include <future>
#include <map>
#include <mutex>

#include "base/error.h"
#include "base/fd.h"
#include "base/format.h"
#include "base/thread.h"
#include "runtime/control/fiber.h"
#include "runtime/control/patience.h"
#include "runtime/control/socket.h"
#include "runtime/network/gloo/gloo_pair.h"
#include "runtime/ops/peer_failure.h"

namespace hvdrun::runtime {
namespace {

/// The control channel and check_peers() tell a lost peer from a slow one, which Gloo cannot.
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

class GlooNetwork : public Network {
 public:
  GlooNetwork(int size, PeerOptions options, PostOffice& post)
      : size_(size), options_(std::move(options)), post_(post) {}

  [[nodiscard]] std::string_view name() const override { return "gloo"; }

  void start(std::span<const Send> sends, std::span<const Receive> receives) override {
    connect_new_peers(sends, receives);
    const NoPipeSignal while_writing;
    for (const Receive& piece : receives) {
      guarded(piece.peer, [&] {
        add(piece.peer, piece.data, piece.bytes, false)
            .recv(piece.peer, peers_.at(piece.peer).received++);
      });
    }
    for (const Send& piece : sends) {
      guarded(piece.peer, [&] {
        add(piece.peer, const_cast<std::byte*>(piece.data), piece.bytes, true)
            .send(piece.peer, peers_.at(piece.peer).sent++);
      });
    }
  }

  void finish() override {
    for (const Pending& pending : pending_) {
      awaited_ = pending.peer;
      guarded(pending.peer, [&] {
        // Once its connection has ended, a piece is either complete or lost. Gloo throws if a wait
        // runs out.
        const std::atomic<bool>& closed = peers_.at(pending.peer).closed;
        while (!pending.wait(closed ? std::chrono::milliseconds(0) : kForever)) {
          if (aborted_) throw Error("aborted");
          Fiber::pause_if_late();
        }
      });
    }
    drop_pending();
  }

  void wake() override {
    const std::lock_guard lock(mutex_);
    for (const Pending& pending : pending_) pending.end_wait();
  }

  TransferState state() override {
    const std::lock_guard lock(mutex_);
    TransferState state{.awaited = {connecting_.begin(), connecting_.end()}};
    if (const int peer = awaited_; peer >= 0) state.awaited.push_back(peer);
    for (const auto& [rank, peer] : peers_) {
      state.progress += bytes_moved(peer.pair.socket());
      if (peer.is_silent(kShortestSilence)) state.unanswered.push_back(rank);
    }
    return state;
  }

  void abort() override {
    const std::lock_guard lock(mutex_);
    aborted_ = true;
    for (const Pending& pending : pending_) pending.end_wait();
  }

  std::optional<Silence> check_peers() override {
    const std::lock_guard lock(mutex_);
    // When a connection ends in the middle of a piece, Gloo does not wake the piece's waiter.
    for (const Pending& pending : pending_) {
      Peer& peer = peers_.at(pending.peer);
      if (!peer.pair.is_closed()) continue;
      peer.closed = true;
      pending.end_wait();
    }
    for (const auto& [rank, peer] : peers_) {
      if (peer.is_silent(options_.timeout)) return Silence{peer.address, {rank}};
    }
    return std::nullopt;
  }

 private:
  struct Peer {
    Peer(GlooPair connected, std::string its_address)
        : pair(std::move(connected)), address(std::move(its_address)) {}

    [[nodiscard]] bool is_silent(Duration limit) const {
      return is_unanswered(pair.socket(), limit) && !pair.is_closed();
    }

    GlooPair pair;
    std::string address;
    std::atomic<bool> closed = false;  // check_peers() has seen the connection end.
    // Counting the messages gives each its own Gloo slot.
    uint64_t sent = 0;
    uint64_t received = 0;
  };
  struct Pending {
    int peer;
    std::unique_ptr<gloo::transport::UnboundBuffer> buffer;
    bool is_send;

    [[nodiscard]] bool wait(std::chrono::milliseconds limit) const {
      return is_send ? buffer->waitSend(limit) : buffer->waitRecv(limit);
    }
    void end_wait() const { is_send ? buffer->abortWaitSend() : buffer->abortWaitRecv(); }
  };

  template <typename Step>
  void guarded(int rank, Step step) {
    try {
      step();
    } catch (const gloo::IoException&) {
      drop_pending();
      const Peer& peer = peers_.at(rank);
      const bool timed_out = is_unanswered(peer.pair.socket(), kShortestSilence);
      throw PeerFailure(timed_out ? PeerFailure::Kind::kUnreachable : PeerFailure::Kind::kExiting,
                        rank,
                        sformat("its link to rank {} at {} {}", rank, peer.address,
                                timed_out ? "timed out" : "was closed"));
    } catch (const std::exception& error) {
      drop_pending();
      throw Error(sformat("Gloo: {}", error.what()));
    }
  }

  gloo::transport::UnboundBuffer& add(int peer, std::byte* data, size_t bytes, bool is_send) {
    const std::lock_guard lock(mutex_);
    if (aborted_) throw Error("aborted");
    pending_.push_back({peer, context_->createUnboundBuffer(data, bytes), is_send});
    return *pending_.back().buffer;
  }

  void drop_pending() {
    const std::lock_guard lock(mutex_);
    pending_.clear();
    awaited_ = -1;
  }

  void connect_new_peers(std::span<const Send> sends, std::span<const Receive> receives) try {
    std::set<int> ranks;
    const auto note = [&](int rank) {
      if (!peers_.contains(rank)) ranks.insert(rank);
    };
    for (const Send& piece : sends) note(piece.peer);
    for (const Receive& piece : receives) note(piece.peer);
    if (ranks.empty()) return;
    Fiber::pause_until_patient();
    if (!context_) open();
    {
      const std::lock_guard lock(mutex_);
      connecting_ = ranks;
    }
    for (auto& [rank, connected] :
         connect_peers(ranks, options_, post_, [this] { return aborted_.load(); })) {
      GlooPair pair(*context_, rank, std::move(connected.socket));
      const std::lock_guard lock(mutex_);
      peers_.try_emplace(rank, std::move(pair), connected.address);
      connecting_.erase(rank);
    }
  } catch (const Interrupted&) {
    throw Error("aborted");
  }

  /// Gloo's thread spins for as long as it cannot get a pair's lock. If it took the core from the
  /// holder on waking, that would be a whole time slice, so it inherits a policy that never does.
  void open() {
    // Check for a free descriptor first: Gloo reports EMFILE as "cannot find the address".
    if (!Fd(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0))) throw_errno("cannot open a socket");
    const SignalsBlocked for_its_thread;
    const auto create_device = [] {
      never_preempt();
      ::pthread_setname_np(::pthread_self(), "hvdrun-gloo");  // Its thread inherits the name too.
      // Gloo listens at this address, but nobody is meant to connect there (see GlooPair).
      return gloo::transport::tcp::CreateDevice("127.0.0.1");
    };
    context_ =
        std::async(std::launch::async, create_device).get()->createContext(options_.rank, size_);
    context_->setTimeout(kForever);
  }

  int size_;
  PeerOptions options_;
  PostOffice& post_;
  std::shared_ptr<gloo::transport::Context> context_;
  std::mutex mutex_;  // Held to change the members below, and to read them on another thread.
  std::atomic<bool> aborted_ = false;
  std::map<int, Peer> peers_;
  std::set<int> connecting_;
  std::vector<Pending> pending_;
  std::atomic<int> awaited_ = -1;  // The peer of the piece that finish() waits for.
};

}  // namespace

std::unique_ptr<Network> make_gloo_network(int size, PeerOptions options, PostOffice& post) {
  return std::make_unique<GlooNetwork>(size, std::move(options), post);
}

}  // namespace hvdrun::runtime
