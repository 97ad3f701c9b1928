#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <utility>

#include "runtime/ops/roster.h"

namespace hvdrun::runtime {

/// Allocates the ids of process sets, and finds a set by its members. Each call takes logarithmic
/// time, since a program may add thousands of sets.
class ProcessSetIds {
 public:
  /// Returns the lowest free id. Two sets may have the same members, which can happen when an
  /// elastic job shrinks.
  int32_t add(const Members& members) {
    const int32_t id = freed_.empty() ? static_cast<int32_t>(sets_.size())
                                      : freed_.extract(freed_.begin()).value();
    sets_.emplace(members, id);
    return id;
  }

  void remove(const Members& members, int32_t id) {
    sets_.erase({members, id});
    freed_.insert(id);
  }

  /// The lowest id of a set with these members.
  [[nodiscard]] std::optional<int32_t> find(const Members& members) const {
    const auto found = sets_.lower_bound({members, 0});
    if (found == sets_.end() || found->first != members) return std::nullopt;
    return found->second;
  }

 private:
  std::set<std::pair<Members, int32_t>> sets_;
  std::set<int32_t> freed_;
};

}  // namespace hvdrun::runtime
