#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

/// Hashes, key exchange, base64 and random bytes. Digests are raw bytes. Any thread may call these.
namespace hvdrun::crypto {

std::string sha256(std::string_view bytes);
std::string hmac_sha256(std::string_view key, std::string_view bytes);
/// Only for the hashed host names of known_hosts, whose format fixes the hash.
std::string hmac_sha1(std::string_view key, std::string_view bytes);
/// Compares in a time that does not depend on where the digests differ.
bool same_digest(std::string_view first, std::string_view second);

/// One side of an X25519 key exchange, with a new key pair.
class KeyExchange {
 public:
  static constexpr size_t kKeyBytes = 32;

  KeyExchange();

  [[nodiscard]] const std::string& public_key() const { return public_key_; }
  /// The other side gets the same bytes. Throws Error if `other` is not a usable public key.
  [[nodiscard]] std::string shared_key(std::string_view other) const;

 private:
  std::string private_key_;
  std::string public_key_;
};

std::string to_base64(std::string_view bytes);
/// Returns nothing if `text` is not base64.
std::optional<std::string> from_base64(std::string_view text);

/// Returns up to 256 bytes from the kernel's generator.
std::string random_bytes(size_t count);

}  // namespace hvdrun::crypto
