#pragma once

#include <functional>
#include <memory>

#include "base/event_loop.h"
#include "rendezvous_server/message.h"

namespace hvdrun::rendezvous {

/// Serves Horovod's HTTP routes on 127.0.0.1, to processes of the same user only, and leaves the
/// answers to whoever holds the Store. Use it from its loop's thread; it must not outlive the loop.
class HttpFront {
 public:
  static constexpr char kAddress[] = "127.0.0.1";

  /// Every request but kCancel needs one reply(), during the call or at any later time. It is
  /// never called once the front is destroyed.
  using Handler = std::function<void(Request)>;

  /// Listens at once. Throws Error if no port is free.
  HttpFront(EventLoop& loop, Handler handler);
  ~HttpFront();
  HttpFront(const HttpFront&) = delete;
  HttpFront& operator=(const HttpFront&) = delete;

  [[nodiscard]] int port() const;

  /// Does nothing if the client has hung up.
  void reply(const Reply& reply);

 private:
  class Server;
  std::shared_ptr<Server> server_;
};

}  // namespace hvdrun::rendezvous
