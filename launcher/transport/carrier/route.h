#pragma once

#include <functional>
#include <memory>

#include "launcher/transport/carrier/link.h"

namespace hvdrun::transport {

/// The callbacks of one connection attempt. Exactly one of `connected` and `failed` is called, from
/// the loop and never inside start(). Either may destroy the attempt.
struct Outcome {
  std::function<void(std::unique_ptr<Link>)> connected;
  std::function<void(ConnectFailure)> failed;
  /// Reports what the attempt is waiting for, without ending it. May be called even inside start().
  std::function<void(const ConnectFailure&)> waiting;
};

/// One way to start agents. A route makes single attempts; the Connector queues and retries them.
/// Each route's folder has a factory function, which may throw Error. The options given to that
/// function must outlive the route.
class Route {
 public:
  virtual ~Route() = default;

  /// May throw Error, which counts as a failure that is not retried.
  [[nodiscard]] virtual std::unique_ptr<ConnectAttempt> start(const Destination& destination,
                                                              Outcome outcome) = 0;
  /// Announces that an attempt will follow, which must not use settings cached before this call.
  /// For example, a discovery script may have just written the settings of a new host.
  virtual void host_queued() {}
  /// Whether one operation serves all hosts, so that the fan-out does not apply.
  [[nodiscard]] virtual bool starts_all_at_once() const { return false; }
};

}  // namespace hvdrun::transport
