#pragma once

#include <poll.h>

#include <deque>

#include "runtime/network/gloo/gloo_pair.h"
#include "runtime/network/network.h"

namespace hvdrun::runtime {

/// The sends and receives in progress between this rank and one peer. Not thread-safe, except for
/// socket(), address() and is_silent_for().
class GlooPeer {
 public:
  GlooPeer(gloo::transport::Context& context, int rank, PeerSocket connected)
      : rank_(rank),
        address_(std::move(connected.address)),
        pair_(context, rank, std::move(connected.socket)) {}

  void start(const Send& piece) { sends_.push_back(piece); }
  void start(const Receive& piece) { receives_.push_back(piece); }

  /// The socket and the events to poll for before calling advance().
  [[nodiscard]] pollfd interest() const;
  /// Moves at most one message each way, as far as the `events` from poll() allow. Throws
  /// PeerFailure if the connection has ended.
  void advance(int events);
  /// Whether all receives are complete, and all sent bytes have left this host.
  [[nodiscard]] bool is_settled() const {
    return sends_.empty() && receives_.empty() && !flushing_;
  }

  [[nodiscard]] int socket() const { return pair_.socket(); }
  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] bool is_silent_for(Duration limit) const;

 private:
  template <typename Piece, typename Move>
  void move_message(std::deque<Piece>& pieces, Move move);
  void set_flushing(bool flushing);
  [[noreturn]] void throw_lost() const;

  int rank_;
  std::string address_;
  GlooPair pair_;
  std::deque<Send> sends_;
  std::deque<Receive> receives_;
  bool flushing_ = false;  // All data is written to the socket, but some is not yet transmitted.
};

}  // namespace hvdrun::runtime
