#pragma once

#include <string>
#include <string_view>

#include "base/wire.h"

/// HMAC-SHA-256 over the messages by which ranks show that they know a secret.
namespace hvdrun::runtime {

/// Random bytes, for a secret or a challenge.
std::string make_nonce();

/// A key of 32 bytes that tells nothing about `secret` or about its keys for other purposes.
std::string derive_key(std::string_view secret, std::string_view purpose);

/// A message with its MAC. The MAC holds for one purpose only, so a purpose that contains the
/// receiver's challenge keeps the message from being replayed.
struct Signed {
  std::string bytes;
  std::string mac;
  HVDRUN_WIRE_FIELDS(bytes, mac)

  static Signed make(std::string bytes, std::string_view secret, std::string_view purpose);
  [[nodiscard]] bool is_authentic(std::string_view secret, std::string_view purpose) const;
};

}  // namespace hvdrun::runtime
