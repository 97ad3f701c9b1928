#include "launcher/protocol/crypto.h"

#include <mbedtls/base64.h>
#include <mbedtls/md.h>
#include <unistd.h>

#include "base/error.h"

namespace hvdrun::crypto {
namespace {

const unsigned char* input(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

unsigned char* output(std::string& bytes) { return reinterpret_cast<unsigned char*>(bytes.data()); }

std::string hmac(mbedtls_md_type_t type, std::string_view key, std::string_view bytes) {
  const mbedtls_md_info_t* hash = mbedtls_md_info_from_type(type);
  std::string digest(mbedtls_md_get_size(hash), '\0');
  HVDRUN_CHECK(
      !mbedtls_md_hmac(hash, input(key), key.size(), input(bytes), bytes.size(), output(digest)));
  return digest;
}

}  // namespace

std::string sha256(std::string_view bytes) {
  const mbedtls_md_info_t* hash = mbedtls_md_info_from_type(MBEDTLS_MD_SHA256);
  std::string digest(mbedtls_md_get_size(hash), '\0');
  HVDRUN_CHECK(!mbedtls_md(hash, input(bytes), bytes.size(), output(digest)));
  return digest;
}

std::string hmac_sha256(std::string_view key, std::string_view bytes) {
  return hmac(MBEDTLS_MD_SHA256, key, bytes);
}

std::string hmac_sha1(std::string_view key, std::string_view bytes) {
  return hmac(MBEDTLS_MD_SHA1, key, bytes);
}

std::string to_base64(std::string_view bytes) {
  std::string text(2 * bytes.size() + 5, '\0');
  size_t size = 0;
  HVDRUN_CHECK(
      !mbedtls_base64_encode(output(text), text.size(), &size, input(bytes), bytes.size()));
  text.resize(size);
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  size_t size = 0;
  if (mbedtls_base64_decode(output(bytes), bytes.size(), &size, input(text), text.size()) != 0) {
    return std::nullopt;
  }
  bytes.resize(size);
  return bytes;
}

std::string random_bytes(size_t count) {
  std::string bytes(count, '\0');
  if (::getentropy(bytes.data(), count) != 0) throw_errno("cannot get random bytes");
  return bytes;
}

}  // namespace hvdrun::crypto
