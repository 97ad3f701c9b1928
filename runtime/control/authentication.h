#pragma once

#include <string>
#include <string_view>

#include "base/wire.h"

/// Message authentication with HMAC-SHA-256, by which ranks prove that they know a secret.
namespace hvdrun::runtime {

/// Random bytes, for a secret or a challenge.
std::string make_nonce();

/// Returns a 32-byte key that reveals nothing about `secret`, or about the keys derived from
/// `secret` for other purposes.
std::string derive_key(std::string_view secret, std::string_view purpose);

/// A message with its MAC. The MAC is valid for one purpose only, so including the receiver's
/// challenge in the purpose prevents replay.
struct Signed {
  std::string bytes;
  std::string mac;
  HVDRUN_WIRE_FIELDS(bytes, mac)

  static Signed make(std::string bytes, std::string_view secret, std::string_view purpose);
  [[nodiscard]] bool is_authentic(std::string_view secret, std::string_view purpose) const;
};

}  // namespace hvdrun::runtime
