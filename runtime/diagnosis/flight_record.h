#pragma once

#include <array>
#include <optional>
#include <string>

#include "base/clock.h"
#include "runtime/ops/report.h"

namespace hvdrun::runtime {

struct Request;

/// Fills `note`, reusing its memory.
void describe(const Request& request, OperationNote& note);

/// A ring buffer of a rank's most recent operations. Recording is always on, so it reuses memory
/// and stops allocating once the buffer has filled. The owner's lock must be held.
class FlightRecord {
 public:
  void submitted(const Request& request);
  void completed(const Request& request, hvdrun_status status);
  void clear() { newest_ = last_completed_ = 0; }

  [[nodiscard]] std::optional<OperationNote> last_completed() const;

  /// A line for each operation, oldest first.
  [[nodiscard]] std::string text(TimePoint now) const;

 private:
  static constexpr uint64_t kLength = 64;
  struct Entry {
    OperationNote note;
    TimePoint submitted;
    hvdrun_status status = HVDRUN_PENDING;
  };

  [[nodiscard]] bool holds(uint64_t number) const {
    return number > 0 && number + kLength > newest_;
  }

  std::array<Entry, kLength> entries_;
  uint64_t newest_ = 0;
  uint64_t last_completed_ = 0;
};

/// Writes `text` to a file in `folder` that only this user can read. Returns the path, or "" on
/// failure.
std::string save_flight_record(const std::string& folder, int rank, const std::string& text);

}  // namespace hvdrun::runtime
