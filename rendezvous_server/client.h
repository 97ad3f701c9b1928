#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/error.h"

namespace hvdrun::rendezvous {

/// Thrown by Client::wait() when a rank exits before the key is written. The message is the
/// launcher's description of the exit.
class WriterGone : public Error {
 public:
  WriterGone(int rank, const std::string& text) : Error(text), rank_(rank) {}
  /// The rank that exited, numbered as at launch.
  [[nodiscard]] int rank() const { return rank_; }

 private:
  int rank_;
};

/// A blocking client of the rendezvous server. Each call opens its own connection, so any thread
/// may call at any time. A scope must not contain '/', and neither scopes nor keys may contain
/// spaces or control characters. Every failure throws hvdrun::Error.
class Client {
 public:
  Client(std::string address, int port);

  /// Throws if the server has not answered within `limit`, or if `interrupted` gives true.
  void put(std::string_view scope, std::string_view key, std::string_view value,
           std::optional<Duration> limit = {}, const std::function<bool()>& interrupted = {}) const;

  /// Returns nullopt if the key is absent. Throws as put() does.
  [[nodiscard]] std::optional<std::string> get(std::string_view scope, std::string_view key,
                                               std::optional<Duration> limit,
                                               const std::function<bool()>& interrupted) const;

  void remove(std::string_view scope, std::string_view key, Duration limit) const;

  /// Blocks until the key has a value, and returns the value. There is no timeout, but
  /// `interrupted`, if set, is called about every 100 ms, and the call throws if that returns true.
  /// Throws WriterGone if the key is absent and `writer` has exited (see kWriterHeader). Horovod's
  /// own server does not support waits, so it is polled.
  std::string wait(std::string_view scope, std::string_view key,
                   const std::function<bool()>& interrupted, std::string_view writer = {}) const;

 private:
  std::string address_;
  int port_;
};

}  // namespace hvdrun::rendezvous
