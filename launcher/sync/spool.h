#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"

namespace hvdrun::sync {

/// Holds the contents of a snapshot's files in a file without a name, out of the reach of later
/// edits. Methods throw Error.
class Spool {
 public:
  struct Range {
    uint64_t offset = 0;
    uint64_t size = 0;
  };

  /// A small spool stays in memory, and a larger one goes into the folder for temporary files.
  explicit Spool(uint64_t expected_bytes);

  void append(std::string_view bytes);
  [[nodiscard]] uint64_t size() const { return size_; }

  /// The ranges laid end to end, and compressed. Hosts mostly want the same, so recent results are
  /// kept. The reference is valid until the next call.
  const std::string& compressed(const std::vector<Range>& ranges);

 private:
  Fd file_;
  std::string place_ = "memory";
  uint64_t size_ = 0;

  std::map<std::string, std::string> cache_;  ///< By the bytes of the ranges.
  std::deque<std::string> cached_in_order_;
  size_t cached_bytes_ = 0;
};

}  // namespace hvdrun::sync
