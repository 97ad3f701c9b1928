#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/error.h"

namespace hvdrun::rendezvous {

/// A wait has ended because a rank has exited. The text is the launcher's account of that.
class WriterGone : public Error {
 public:
  WriterGone(int rank, const std::string& text) : Error(text), rank_(rank) {}
  /// As it was launched.
  [[nodiscard]] int rank() const { return rank_; }

 private:
  int rank_;
};

/// A blocking client of the rendezvous. Each call opens its own connection, so any thread may call
/// at any time. A scope holds no '/'; scopes and keys hold no spaces or control characters.
/// Every failure throws hvdrun::Error.
class Client {
 public:
  Client(std::string address, int port);

  /// Throws if the server has not answered within `limit`, or if `interrupted` gives true.
  void put(std::string_view scope, std::string_view key, std::string_view value,
           std::optional<Duration> limit = {}, const std::function<bool()>& interrupted = {}) const;

  /// Nothing if the key is absent. Throws as put() does.
  [[nodiscard]] std::optional<std::string> get(std::string_view scope, std::string_view key,
                                               std::optional<Duration> limit,
                                               const std::function<bool()>& interrupted) const;

  void remove(std::string_view scope, std::string_view key, Duration limit) const;

  /// The key's value, as soon as it has one. There is no deadline: it asks `interrupted` (if set)
  /// about every 100 ms and throws on true. If the key is absent and its `writer` has exited (see
  /// kWriterHeader), it throws WriterGone. Only Horovod's own server, which cannot
  /// wait, is polled.
  std::string wait(std::string_view scope, std::string_view key,
                   const std::function<bool()>& interrupted, std::string_view writer = {}) const;

 private:
  std::string address_;
  int port_;
};

}  // namespace hvdrun::rendezvous
