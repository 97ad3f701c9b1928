#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "rendezvous_server/message.h"

namespace hvdrun::rendezvous {

/// The job's key-value store. It takes requests and returns replies, and does no I/O. A wait for an
/// absent key is parked, and answered by a later call. Use it from one thread.
class Store {
 public:
  /// A reply, and the HttpFront that must send it.
  struct Answer {
    int front = 0;
    Reply reply;
  };
  using Answers = std::vector<Answer>;

  /// `front` is the caller's number for the HttpFront that received the request, such as its host's
  /// index. A put also answers the waits that are parked on its key.
  [[nodiscard]] Answers handle(int front, Request request);

  /// Records that `rank` has exited. A wait for an absent key, parked now or made later, ends with
  /// kGone if it names that rank as its writer or names no writer. If several calls apply to a
  /// wait, it gets the first `reason`.
  [[nodiscard]] Answers end_waits(int rank, const std::string& reason);

  /// Answers the waits that are parked on a key with `value`, without storing the value.
  [[nodiscard]] Answers announce(std::string scope, std::string key, const std::string& value) {
    return wake({std::move(scope), std::move(key)}, value);
  }

  /// Drops the values in every scope for which `is_obsolete` returns true.
  void forget(bool (*is_obsolete)(const std::string& scope)) {
    std::erase_if(values_, [&](const auto& entry) { return is_obsolete(entry.first.first); });
  }

  /// Drops the parked waits of an HttpFront that has closed.
  void drop_front(int front);

  /// Direct access for the store's owner. preset() does not answer parked waits.
  void preset(std::string scope, std::string key, std::string value);
  [[nodiscard]] const std::string* find(const std::string& scope, const std::string& key) const;
  [[nodiscard]] std::vector<std::string> keys(const std::string& scope) const;

  [[nodiscard]] size_t parked() const { return awaited_.size(); }

 private:
  using Path = std::pair<std::string, std::string>;
  using Waiter = std::pair<int, uint64_t>;

  struct Wait {
    Path path;
    std::string writer;
  };

  void unpark(const Waiter& waiter);
  Answers wake(const Path& path, const std::string& value);
  Answer release(Waiter waiter, Reply reply);

  std::map<Path, std::string> values_;
  // Three views of the parked waits.
  std::map<Waiter, Wait> awaited_;
  std::map<Path, std::set<Waiter>> waiters_;
  std::map<std::string, std::set<Waiter>> by_writer_;
  /// The kGone reply for each writer that has exited. The entry "" is for waits that name no
  /// writer.
  std::map<std::string, Reply> gone_;
};

}  // namespace hvdrun::rendezvous
