#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace hvdrun::transport {

/// A key and its self-signed certificate, made for one process and never stored. A peer is trusted
/// because its fingerprint came through a channel that was trusted already.
struct TlsIdentity {
  static TlsIdentity generate();
  /// The same secret gives the same identity.
  static TlsIdentity derive(std::string_view secret);

  std::string key;          ///< DER.
  std::string certificate;  ///< DER.
};

/// The SHA-256 of a certificate in hexadecimal. It is no secret.
std::string fingerprint(std::string_view certificate);

/// Derives a TLS pre-shared key from a secret file that both ends can read. Throws InputError.
std::string read_shared_key(const std::string& path);

// Helpers for code that calls Mbed TLS.
int tls_random(void* unused, unsigned char* bytes, size_t size);
std::string tls_error_text(int code);
/// Throws Error if `result` is negative, and returns it otherwise.
int tls_check(int result);
inline const unsigned char* as_unsigned(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

}  // namespace hvdrun::transport
