#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "rendezvous_server/message.h"

namespace hvdrun::rendezvous {

/// The job's key-value store: requests in, replies out, no I/O. Call it from one thread.
class Store {
 public:
  /// A reply and the front that it goes to.
  struct Answer {
    int front = 0;
    Reply reply;
  };
  using Answers = std::vector<Answer>;

  /// `front` is the caller's number for the front that took the request, such as its host's index.
  /// A wait for an absent key gives no answer yet; a put also answers the waits for its key.
  [[nodiscard]] Answers handle(int front, Request request);

  /// Says that a rank has gone. A wait for an absent key, parked now or made later, ends with kGone
  /// if it names that rank as its writer, or names none. The first reason given stands.
  [[nodiscard]] Answers end_waits(int rank, const std::string& reason);

  /// Answers the waits that are parked on a key, without storing it.
  [[nodiscard]] Answers announce(std::string scope, std::string key, const std::string& value) {
    return wake({std::move(scope), std::move(key)}, value);
  }

  /// Drops the values of the scopes that `is_obsolete`.
  void forget(bool (*is_obsolete)(const std::string& scope)) {
    std::erase_if(values_, [&](const auto& entry) { return is_obsolete(entry.first.first); });
  }

  /// Forgets the waits of a front that is gone.
  void drop_front(int front);

  /// Direct access for the owner. preset() wakes no wait.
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
  /// The reply to a wait for each writer that has gone. The empty name stands for any.
  std::map<std::string, Reply> gone_;
};

}  // namespace hvdrun::rendezvous
