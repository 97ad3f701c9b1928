#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct XXH3_state_s;

/// Computes a content digest: the 16 raw bytes of XXH3-128. The hash is not cryptographic, so it
/// tells one user's files apart but does not resist deliberate collisions.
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
/// Returns nullopt if `path` is not a regular file, or cannot be read.
std::optional<std::string> digest_of_file(const std::string& path);

}  // namespace hvdrun::sync
