#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

/// Hashes, base64 and random bytes. Digests are raw bytes. Any thread may call these.
namespace hvdrun::crypto {

std::string sha256(std::string_view bytes);
std::string hmac_sha256(std::string_view key, std::string_view bytes);
/// Only for the hashed host names of known_hosts, whose format fixes the hash.
std::string hmac_sha1(std::string_view key, std::string_view bytes);

std::string to_base64(std::string_view bytes);
/// Returns nothing if `text` is not base64.
std::optional<std::string> from_base64(std::string_view text);

/// Returns up to 256 bytes from the kernel's generator.
std::string random_bytes(size_t count);

}  // namespace hvdrun::crypto
