#pragma once

#include <functional>
#include <memory>

#include "base/event_loop.h"
#include "rendezvous_server/message.h"

namespace hvdrun::rendezvous {

/// The HTTP server in front of a Store. It serves Horovod's routes on 127.0.0.1, only to processes
/// of the same user, and passes each request to a handler, whose job is to get the Store's reply.
/// Use it from its loop's thread; it must not outlive the loop.
class HttpFront {
 public:
  static constexpr char kAddress[] = "127.0.0.1";

  /// Every request except kCancel needs exactly one reply(), during the handler's call or later.
  /// The handler is never called after the HttpFront is destroyed.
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
