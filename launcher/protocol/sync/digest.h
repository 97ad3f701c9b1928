#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct XXH3_state_s;

/// Digests that tell one user's files apart: the 16 raw bytes of XXH3-128. They are no defence
/// against somebody who makes two files collide on purpose.
namespace hvdrun::sync {

class Digest {
 public:
  Digest();

  void add(std::string_view bytes);
  [[nodiscard]] std::string value() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

std::string digest_of(std::string_view bytes);
/// Nothing if it is no regular file, or cannot be read.
std::optional<std::string> digest_of_file(const std::string& path);

}  // namespace hvdrun::sync
