#include "runtime/control/authentication.h"

#include "base/crypto.h"

namespace hvdrun::runtime {

std::string make_nonce() { return crypto::random_bytes(32); }

std::string derive_key(std::string_view secret, std::string_view purpose) {
  return crypto::hmac_sha256(secret, purpose);
}

Signed Signed::make(std::string bytes, std::string_view secret, std::string_view purpose) {
  std::string mac = crypto::hmac_sha256(derive_key(secret, purpose), bytes);
  return {std::move(bytes), std::move(mac)};
}

bool Signed::is_authentic(std::string_view secret, std::string_view purpose) const {
  return crypto::same_digest(mac, make(bytes, secret, purpose).mac);
}

}  // namespace hvdrun::runtime
