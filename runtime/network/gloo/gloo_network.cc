#include "runtime/network/gloo/gloo_network.h"

#include <gloo/transport/context.h>
#include <gloo/transport/tcp/device.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <atomic>
#include <future>
#include <map>
#include <mutex>

#include "base/error.h"
#include "base/fd.h"
#include "base/format.h"
#include "base/thread.h"
#include "runtime/control/fiber.h"
#include "runtime/control/socket.h"
#include "runtime/control/spin.h"
#include "runtime/control/wait_limit.h"
#include "runtime/network/gloo/gloo_peer.h"
#include "runtime/ops/peer_failure.h"

namespace hvdrun::runtime {
namespace {

class GlooNetwork : public Network {
 public:
  GlooNetwork(int size, PeerOptions options, PeerMessenger& post)
      : size_(size), options_(std::move(options)), post_(post) {}

  [[nodiscard]] std::string_view name() const override { return "gloo"; }

  void start(std::span<const Send> sends, std::span<const Receive> receives) override {
    if (aborted_) throw Error("aborted");
    connect_new_peers(sends, receives);
    for (const Receive& piece : receives) await(piece.peer).start(piece);
    for (const Send& piece : sends) await(piece.peer).start(piece);
    for (const int rank : awaited_) advance(rank, POLLOUT);
    list_unsettled();
  }

  void finish() override {
    while (list_unsettled()) {
      for (Spin spin; !poll({});) {
        Fiber::pause_if_late();
        if (!spin.pause() && poll(Fiber::deadline() - Clock::now())) break;
      }
      for (size_t i = 0; i < awaited_.size(); ++i) advance(awaited_[i], polled_[i].revents);
    }
  }

  TransferState state() override {
    const std::lock_guard lock(mutex_);
    TransferState state{.awaited = awaited_};
    state.awaited.insert(state.awaited.end(), connecting_.begin(), connecting_.end());
    for (const auto& [rank, peer] : peers_) {
      state.progress += bytes_moved(peer.socket());
      if (peer.is_silent_for(kShortestSilence)) state.unanswered.push_back(rank);
    }
    return state;
  }

  void abort() override {
    const std::lock_guard lock(mutex_);
    aborted_ = true;
    if (abort_event_) ::eventfd_write(abort_event_.get(), 1);
  }

  std::optional<SilentHost> check_peers() override {
    const std::lock_guard lock(mutex_);
    for (const auto& [rank, peer] : peers_) {
      if (peer.is_silent_for(options_.timeout)) return SilentHost{peer.address(), {rank}};
    }
    return std::nullopt;
  }

 private:
  GlooPeer& await(int rank) {
    GlooPeer& peer = peers_.at(rank);
    if (peer.is_settled()) {
      const std::lock_guard lock(mutex_);
      awaited_.push_back(rank);
    }
    return peer;
  }

  /// Drops the settled peers from `awaited_`, and prepares to poll the rest. False if none is left.
  bool list_unsettled() {
    const std::lock_guard lock(mutex_);
    std::erase_if(awaited_, [&](int rank) { return peers_.at(rank).is_settled(); });
    polled_.clear();
    for (const int rank : awaited_) polled_.push_back(peers_.at(rank).interest());
    polled_.push_back({abort_event_.get(), POLLIN, 0});
    return !awaited_.empty();
  }

  /// Whether a peer's socket is ready within `limit`.
  bool poll(Duration limit) {
    const int64_t nanoseconds = std::chrono::nanoseconds(std::max(limit, {})).count();
    const timespec time{nanoseconds / std::nano::den, nanoseconds % std::nano::den};
    const int ready = ::ppoll(polled_.data(), polled_.size(), &time, nullptr);
    if (aborted_) {
      abandon_transfer();
      throw Error("aborted");
    }
    return ready > 0;
  }

  void advance(int rank, int events) try {
    peers_.at(rank).advance(events);
  } catch (const PeerFailure&) {
    abandon_transfer();
    throw;
  } catch (const std::exception& error) {
    abandon_transfer();
    throw Error(sformat("Gloo: {}", error.what()));
  }

  /// The connections may be in the middle of a message, so no other transfer can follow.
  void abandon_transfer() {
    const std::lock_guard lock(mutex_);
    aborted_ = true;
    awaited_.clear();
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
      const std::lock_guard lock(mutex_);
      peers_.try_emplace(rank, *context_, rank, std::move(connected));
      connecting_.erase(rank);
    }
  } catch (const Interrupted&) {
    throw Error("aborted");
  }

  void open() {
    {
      const std::lock_guard lock(mutex_);
      abort_event_ = Fd(::eventfd(0, EFD_CLOEXEC));
      if (!abort_event_) throw_errno("cannot open an eventfd");
    }
    // Check for a free descriptor first: Gloo reports EMFILE as "cannot find the address".
    if (!Fd(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0))) throw_errno("cannot open a socket");
    const SignalsBlocked for_its_thread;
    const auto create_device = [] {
      never_preempt();  // Its thread has no work, but wakes every 10 ms.
      ::pthread_setname_np(::pthread_self(), "hvdrun-gloo");  // Its thread inherits the name too.
      // Gloo listens at this address, but nobody is meant to connect there (see GlooPair).
      return gloo::transport::tcp::CreateDevice("127.0.0.1");
    };
    context_ =
        std::async(std::launch::async, create_device).get()->createContext(options_.rank, size_);
  }

  int size_;
  PeerOptions options_;
  PeerMessenger& post_;
  std::shared_ptr<gloo::transport::Context> context_;
  std::vector<pollfd> polled_;  // One for each of `awaited_`, and then `abort_event_`.
  std::mutex mutex_;  // Held to change the members below, and to read them on another thread.
  std::atomic<bool> aborted_ = false;
  Fd abort_event_;
  std::map<int, GlooPeer> peers_;
  std::set<int> connecting_;
  std::vector<int32_t> awaited_;
};

}  // namespace

std::unique_ptr<Network> make_gloo_network(int size, PeerOptions options, PeerMessenger& post) {
  return std::make_unique<GlooNetwork>(size, std::move(options), post);
}

}  // namespace hvdrun::runtime
