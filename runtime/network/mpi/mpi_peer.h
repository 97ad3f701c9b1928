#pragma once

#include <deque>

#include "runtime/network/mpi/shim/mpi_calls.h"
#include "runtime/network/network.h"

namespace hvdrun::runtime {

/// The messages under way between this rank and one other, and the watch socket to it.
///
/// A request that has completed here may still need this rank's MPI. Open MPI, for one, completes a
/// large send while its closing message (FIN) waits in a queue that moves only inside an MPI call.
/// An acknowledgement through MPI could be left in that queue as well. So each side confirms its
/// completed requests on a TCP connection of its own, which the kernel drives, and a transfer lasts
/// until the peer has confirmed all of it. That connection also shows a peer that has ended or
/// whose host is silent, which MPI does not report.
///
/// One thread at a time uses it, except for the const methods.
class MpiPeer {
 public:
  MpiPeer(const MpiCalls& mpi, MpiComm comm, int rank, PeerSocket watch)
      : mpi_(mpi), comm_(comm), rank_(rank), watch_(std::move(watch)) {}

  void start(const Send& piece);
  void start(const Receive& piece);

  /// Does all that needs no waiting, and lets MPI make progress. Returns whether either side has
  /// completed a message. Throws PeerFailure if the watch socket has ended.
  bool advance(TimePoint now);

  /// Whether both sides have completed all that was started, and have told each other.
  [[nodiscard]] bool is_settled() const { return sends_.is_settled() && receives_.is_settled(); }

  [[nodiscard]] bool is_silent_for(Duration limit) const;
  [[nodiscard]] const std::string& address() const { return watch_.address; }

 private:
  /// The messages that go one way.
  struct Direction {
    std::deque<MpiRequest> requests;
    size_t to_confirm = 0;    ///< Completed here, and the peer has not been told.
    int64_t unconfirmed = 0;  ///< Started here, and not confirmed by the peer.

    [[nodiscard]] bool is_settled() const {
      return requests.empty() && to_confirm == 0 && unconfirmed <= 0;
    }
  };

  bool collect_completed(Direction& direction);
  void write_confirmations();
  bool read_confirmations();
  [[noreturn]] void throw_lost(int code) const;

  const MpiCalls& mpi_;
  MpiComm comm_;
  int rank_;
  PeerSocket watch_;
  Direction sends_;
  Direction receives_;
  TimePoint talked_at_;
};

}  // namespace hvdrun::runtime
