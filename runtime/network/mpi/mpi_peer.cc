#include "runtime/network/mpi/mpi_peer.h"

#include <sys/socket.h>

#include <algorithm>

#include "base/format.h"
#include "runtime/control/socket.h"
#include "runtime/ops/peer_failure.h"

namespace hvdrun::runtime {
namespace {

/// MPI shows no progress within a message, so a long piece goes as several.
constexpr size_t kMessageBytes = size_t{1} << 20;

/// While requests are pending, the watch socket is used only this often.
constexpr Duration kTalkInterval = std::chrono::milliseconds(20);

// A confirmation is one byte for each message.
constexpr char kSent = 's';
constexpr char kReceived = 'r';

int message_bytes(size_t total, size_t offset) {
  return static_cast<int>(std::min(kMessageBytes, total - offset));
}

}  // namespace

void MpiPeer::start(const Send& piece) {
  for (size_t at = 0; at < piece.bytes; at += kMessageBytes) {
    sends_.requests.push_back(
        mpi_.start_send(piece.data + at, message_bytes(piece.bytes, at), rank_, comm_));
    ++sends_.unconfirmed;
  }
}

void MpiPeer::start(const Receive& piece) {
  for (size_t at = 0; at < piece.bytes; at += kMessageBytes) {
    receives_.requests.push_back(
        mpi_.start_receive(piece.data + at, message_bytes(piece.bytes, at), rank_, comm_));
    ++receives_.unconfirmed;
  }
}

bool MpiPeer::advance(TimePoint now) {
  const auto has_requests = [&] { return !sends_.requests.empty() || !receives_.requests.empty(); };
  if (!has_requests()) mpi_.make_progress(comm_);
  bool moved = collect_completed(sends_);
  moved |= collect_completed(receives_);
  if (has_requests() && now - talked_at_ < kTalkInterval) return moved;
  talked_at_ = now;
  write_confirmations();
  if (!is_settled()) moved |= read_confirmations();
  return moved;
}

bool MpiPeer::collect_completed(Direction& direction) {
  const size_t before = direction.to_confirm;
  while (!direction.requests.empty() && mpi_.test(direction.requests.front())) {
    direction.requests.pop_front();
    ++direction.to_confirm;
  }
  return direction.to_confirm > before;
}

void MpiPeer::write_confirmations() {
  std::string bytes(sends_.to_confirm, kSent);
  bytes.append(receives_.to_confirm, kReceived);
  if (bytes.empty()) return;
  const ssize_t written =
      ::send(watch_.socket.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (written < 0 && errno != EAGAIN) throw_lost(errno);
  for (ssize_t i = 0; i < written; ++i) --(bytes[i] == kSent ? sends_ : receives_).to_confirm;
}

bool MpiPeer::read_confirmations() {
  char bytes[1024];
  const ssize_t count = ::recv(watch_.socket.get(), bytes, sizeof bytes, MSG_DONTWAIT);
  if (count == 0) throw_lost(ECONNRESET);
  if (count < 0 && errno != EAGAIN) throw_lost(errno);
  for (ssize_t i = 0; i < count; ++i) --(bytes[i] == kSent ? receives_ : sends_).unconfirmed;
  return count > 0;
}

void MpiPeer::throw_lost(int code) const {
  const PeerFailure::Kind kind = PeerFailure::kind_of(code);
  throw PeerFailure(kind, rank_,
                    sformat("its link to rank {} at {} {}", rank_, watch_.address,
                            kind == PeerFailure::Kind::kExiting ? "was closed" : "timed out"));
}

bool MpiPeer::is_silent_for(Duration limit) const {
  return is_unanswered(watch_.socket.get(), limit);
}

}  // namespace hvdrun::runtime
