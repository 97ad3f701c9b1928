#pragma once

#include <compare>
#include <cstdint>

#include "base/wire.h"

namespace hvdrun::protocol {

/// Names a process that an agent starts for the launcher.
struct ProcessId {
  enum class Role : uint8_t {
    kRank,
    /// mpirun or one of its daemons. It gets no forwarded signal, and is stopped only once all
    /// ranks are gone.
    kHelper,
  };

  Role role = Role::kRank;
  /// A rank's number, or its worker number in an elastic job. For a helper it is the index of its
  /// host, so helper 0 is mpirun.
  int index = 0;

  static constexpr ProcessId rank(int index) { return {Role::kRank, index}; }
  static constexpr ProcessId helper(int index) { return {Role::kHelper, index}; }
  [[nodiscard]] constexpr bool is_rank() const { return role == Role::kRank; }

  auto operator<=>(const ProcessId&) const = default;
  HVDRUN_WIRE_FIELDS(role, index)
};

}  // namespace hvdrun::protocol
