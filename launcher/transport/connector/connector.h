#pragma once

#include <memory>

#include "launcher/transport/carrier/link.h"

namespace hvdrun::transport {

/// Starts agents, a bounded number at a time, and retries temporary failures. If a destination
/// names this machine, its agent is started as a child process. Call it from the loop's thread
/// only; it must outlive its requests.
class Connector {
 public:
  /// Throws InputError for options that cannot work, such as a missing identity file.
  Connector(EventLoop& loop, Options options);
  ~Connector();

  [[nodiscard]] std::unique_ptr<ConnectAttempt> connect(Destination destination,
                                                        Callbacks callbacks);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace hvdrun::transport
