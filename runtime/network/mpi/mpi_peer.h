#pragma once

#include <deque>

#include "runtime/network/mpi/shim/mpi_calls.h"
#include "runtime/network/network.h"

namespace hvdrun::runtime {

/// The MPI messages in progress between this rank and one peer, and a separate TCP connection to
/// that peer (the watch socket).
///
/// A request that has completed locally may still need MPI calls on this rank. For example, Open
/// MPI completes a large send while its closing message (FIN) is in a queue that advances only
/// inside an MPI call. An acknowledgement sent through MPI could stay in that queue too. So each
/// side acknowledges its completed requests on the watch socket, which the kernel drives, and a
/// transfer lasts until the peer has acknowledged every message. The watch socket also detects a
/// peer that has exited or whose host is silent, which MPI does not report.
///
/// Not thread-safe, except for the const methods.
class MpiPeer {
 public:
  MpiPeer(const MpiCalls& mpi, MpiComm comm, int rank, PeerSocket watch)
      : mpi_(mpi), comm_(comm), rank_(rank), watch_(std::move(watch)) {}

  void start(const Send& piece);
  void start(const Receive& piece);

  /// Does all the work that is possible without blocking, and lets MPI make progress. Returns
  /// whether either side has completed a message. Throws PeerFailure if the watch socket is closed.
  bool advance(TimePoint now);

  /// Whether both sides have completed and acknowledged every started message.
  [[nodiscard]] bool is_settled() const { return sends_.is_settled() && receives_.is_settled(); }

  [[nodiscard]] bool is_silent_for(Duration limit) const;
  [[nodiscard]] const std::string& address() const { return watch_.address; }

 private:
  /// The messages that go one way.
  struct Direction {
    std::deque<MpiRequest> requests;
    size_t to_confirm = 0;    ///< Completed locally, but not yet acknowledged to the peer.
    int64_t unconfirmed = 0;  ///< Started locally, but not yet acknowledged by the peer.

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
