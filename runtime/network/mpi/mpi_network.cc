#include "runtime/network/mpi/mpi_network.h"

#include <algorithm>
#include <thread>

#include "runtime/control/fiber.h"
#include "runtime/control/spin.h"
#include "runtime/control/wait_limit.h"

namespace hvdrun::runtime {
namespace {

/// MPI has no descriptor to sleep on. A wait in which nothing has completed for this long is for a
/// late peer or a slow link, and polling now and then is enough.
constexpr Duration kBusyPolling = std::chrono::milliseconds(50);
constexpr Duration kSlowPollInterval = std::chrono::milliseconds(1);

}  // namespace

void MpiNetwork::start(std::span<const Send> sends, std::span<const Receive> receives) {
  if (aborted_) throw Error("aborted");
  std::vector<int32_t> ranks;
  ranks.reserve(sends.size() + receives.size());
  for (const Send& piece : sends) ranks.push_back(piece.peer);
  for (const Receive& piece : receives) ranks.push_back(piece.peer);
  std::ranges::sort(ranks);
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  set_awaited(std::move(ranks));
  try {
    connect_new_peers();
    for (const Receive& piece : receives) peers_.at(piece.peer).start(piece);
    for (const Send& piece : sends) peers_.at(piece.peer).start(piece);
  } catch (const std::exception&) {
    abandon_transfer();
    throw;
  }
}

void MpiNetwork::finish() try {
  Spin spin;
  for (TimePoint moved_at = Clock::now(); !awaited_.empty();) {
    if (aborted_) throw Error("aborted");
    const TimePoint now = Clock::now();
    if (advance(now)) {
      moved_at = now;
    } else if (!spin.pause()) {
      Fiber::pause_if_late();
      if (now - moved_at > kBusyPolling) std::this_thread::sleep_for(kSlowPollInterval);
    }
  }
} catch (const std::exception&) {
  abandon_transfer();
  throw;
}

/// Gives each awaited peer one turn, and returns whether anything has moved.
bool MpiNetwork::advance(TimePoint now) {
  bool moved = false;
  for (size_t i = awaited_.size(); i-- > 0;) {
    MpiPeer& peer = peers_.at(awaited_[i]);
    moved |= peer.advance(now);
    if (!peer.is_settled()) continue;
    moved = true;
    const std::lock_guard lock(mutex_);
    awaited_.erase(awaited_.begin() + static_cast<ptrdiff_t>(i));
  }
  if (moved) ++progress_;
  return moved;
}

void MpiNetwork::connect_new_peers() try {
  std::set<int> ranks;
  for (const int rank : awaited_) {
    if (!peers_.contains(rank)) ranks.insert(rank);
  }
  if (ranks.empty()) return;
  Fiber::pause_until_patient();
  for (auto& [rank, watch] :
       connect_peers(ranks, options_, post_, [this] { return aborted_.load(); })) {
    const std::lock_guard lock(mutex_);
    peers_.try_emplace(rank, mpi_.calls(), comm_, rank, std::move(watch));
  }
} catch (const Interrupted&) {
  throw Error("aborted");
}

void MpiNetwork::set_awaited(std::vector<int32_t> ranks) {
  const std::lock_guard lock(mutex_);
  awaited_ = std::move(ranks);
}

void MpiNetwork::abandon_transfer() {
  aborted_ = true;
  set_awaited({});
  MpiLibrary::abandon("a failure in the middle of a transfer");
}

std::optional<SilentHost> MpiNetwork::check_peers() {
  const std::lock_guard lock(mutex_);
  const std::vector<int32_t> silent = silent_peers(options_.timeout);
  if (silent.empty()) return std::nullopt;
  return SilentHost{peers_.at(silent.front()).address(), {silent.front()}};
}

TransferState MpiNetwork::state() {
  const std::lock_guard lock(mutex_);
  TransferState state{.awaited = awaited_, .progress = progress_};
  state.unanswered = silent_peers(kShortestSilence);
  return state;
}

std::vector<int32_t> MpiNetwork::silent_peers(Duration limit) const {
  std::vector<int32_t> ranks;
  for (const int32_t rank : awaited_) {
    const auto peer = peers_.find(rank);
    if (peer != peers_.end() && peer->second.is_silent_for(limit)) ranks.push_back(rank);
  }
  return ranks;
}

}  // namespace hvdrun::runtime
