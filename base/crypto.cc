#include "base/crypto.h"

#include <mbedtls/base64.h>
#include <mbedtls/ecdh.h>
#include <mbedtls/md.h>
#include <unistd.h>

// Mbed TLS 2.28 forgets the C linkage in this header.
extern "C" {
#include <mbedtls/constant_time.h>
}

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

int fill_randomly(void* /*state*/, unsigned char* bytes, size_t count) {
  return ::getentropy(bytes, count);
}

/// Owns the numbers of one X25519 computation.
struct Curve {
  Curve() {
    mbedtls_ecp_group_init(&group);
    mbedtls_ecp_point_init(&point);
    mbedtls_mpi_init(&scalar);
    mbedtls_mpi_init(&product);
    HVDRUN_CHECK(!mbedtls_ecp_group_load(&group, MBEDTLS_ECP_DP_CURVE25519));
  }
  ~Curve() {
    mbedtls_mpi_free(&product);
    mbedtls_mpi_free(&scalar);
    mbedtls_ecp_point_free(&point);
    mbedtls_ecp_group_free(&group);
  }
  Curve(const Curve&) = delete;
  Curve& operator=(const Curve&) = delete;

  mbedtls_ecp_group group{};
  mbedtls_ecp_point point{};
  mbedtls_mpi scalar{};
  mbedtls_mpi product{};
};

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

bool same_digest(std::string_view first, std::string_view second) {
  return first.size() == second.size() &&
         mbedtls_ct_memcmp(first.data(), second.data(), first.size()) == 0;
}

KeyExchange::KeyExchange() : private_key_(kKeyBytes, '\0'), public_key_(kKeyBytes, '\0') {
  Curve curve;
  size_t size = 0;
  if (mbedtls_ecdh_gen_public(&curve.group, &curve.scalar, &curve.point, fill_randomly, nullptr) ||
      mbedtls_mpi_write_binary(&curve.scalar, output(private_key_), kKeyBytes) ||
      mbedtls_ecp_point_write_binary(&curve.group, &curve.point, MBEDTLS_ECP_PF_UNCOMPRESSED, &size,
                                     output(public_key_), kKeyBytes)) {
    throw Error("cannot make a key pair");
  }
}

std::string KeyExchange::shared_key(std::string_view other) const {
  Curve curve;
  std::string key(kKeyBytes, '\0');
  if (mbedtls_mpi_read_binary(&curve.scalar, input(private_key_), kKeyBytes) ||
      mbedtls_ecp_point_read_binary(&curve.group, &curve.point, input(other), other.size()) ||
      mbedtls_ecdh_compute_shared(&curve.group, &curve.product, &curve.point, &curve.scalar,
                                  fill_randomly, nullptr) ||
      mbedtls_mpi_write_binary(&curve.product, output(key), kKeyBytes)) {
    throw Error("the other side of a key exchange sent an unusable key");
  }
  return key;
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
