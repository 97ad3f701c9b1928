#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/network/peer_connector.h"
#include "runtime/ops/report.h"

namespace hvdrun::runtime {

// A "piece" is one Send or Receive. The pieces between two ranks match in order, and must have the
// same size on both sides.

struct Send {
  int peer;
  const std::byte* data;
  size_t bytes;
};

struct Receive {
  int peer;
  std::byte* data;
  size_t bytes;
};

/// A host is never reported as silent sooner than this, because it may only have lost a packet.
inline constexpr std::chrono::seconds kShortestSilence(2);

/// A host that no longer answers.
struct SilentHost {
  std::string address;
  std::vector<int32_t> ranks;
};

/// Carries bulk data between hosts. Not thread-safe, except for abort(), check_peers() and state().
class Network {
 public:
  virtual ~Network() = default;

  /// "gloo" or "mpi".
  [[nodiscard]] virtual std::string_view name() const = 0;

  /// Starts the transfers. No piece may be empty or larger than 1 GiB. The call may block until a
  /// peer calls start() too.
  virtual void start(std::span<const Send> sends, std::span<const Receive> receives) = 0;

  /// Waits for the started transfers. Once finish() or start() has thrown, the pieces' memory is no
  /// longer accessed. While waiting, finish() calls Fiber::pause_if_late(), so it may return on
  /// another thread.
  virtual void finish() = 0;

  /// Makes a current or later call throw soon.
  virtual void abort() = 0;

  /// Called about once a second during a transfer, and in an elastic job between transfers too.
  /// Returns a peer that has not answered for the peer timeout.
  virtual std::optional<SilentHost> check_peers() { return std::nullopt; }

  /// Called about once a second during a transfer.
  [[nodiscard]] virtual TransferState state() { return {}; }

  /// Whether all transfers must run on the same thread, so that a waiting caller may not run one.
  [[nodiscard]] virtual bool wants_one_thread() const { return false; }
};

/// `post` outlives the network.
using NetworkFactory = std::function<std::unique_ptr<Network>(PeerOptions, PeerMessenger& post)>;

}  // namespace hvdrun::runtime
