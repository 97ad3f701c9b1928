#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"

namespace hvdrun::sync {

/// Holds the contents of a snapshot's files in an anonymous file, where later edits cannot affect
/// them. Methods throw Error.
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

  /// Returns the ranges, concatenated and compressed. Recent results are cached, since most hosts
  /// ask for the same ranges. The reference is valid until the next call.
  const std::string& compressed(const std::vector<Range>& ranges);

 private:
  Fd file_;
  std::string place_ = "memory";
  uint64_t size_ = 0;

  std::map<std::string, std::string> cache_;  ///< Keyed by the raw bytes of the Range list.
  std::deque<std::string> cached_in_order_;
  size_t cached_bytes_ = 0;
};

}  // namespace hvdrun::sync
