#include "launcher/protocol/tls_identity.h"

#include <mbedtls/error.h>
#include <mbedtls/md.h>
#include <mbedtls/version.h>
#include <mbedtls/x509_crt.h>
#include <sys/random.h>

#include <cstring>

#include "base/crypto.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/format.h"
#include "base/text.h"

namespace hvdrun::transport {
namespace {

struct Writer {
  Writer() {
    mbedtls_pk_init(&key);
    mbedtls_x509write_crt_init(&certificate);
  }
  ~Writer() {
    mbedtls_x509write_crt_free(&certificate);
    mbedtls_pk_free(&key);
  }

  /// DER is written at the end of the buffer.
  std::string last(int size) { return {std::end(buffer) - tls_check(size), std::end(buffer)}; }

  mbedtls_pk_context key{};
  mbedtls_x509write_cert certificate{};
  unsigned char buffer[1024] = {};
};

/// Stands in for a random generator, with bytes that only the holders of a secret can predict.
struct DerivedBytes {
  static int fill(void* self, unsigned char* bytes, size_t size) {
    auto& [secret, blocks] = *static_cast<DerivedBytes*>(self);
    std::string made;
    while (made.size() < size) made += crypto::hmac_sha256(secret, std::to_string(blocks++));
    std::memcpy(bytes, made.data(), size);
    return 0;
  }

  std::string_view secret;
  size_t blocks = 0;
};

TlsIdentity make_identity(int (*random)(void*, unsigned char*, size_t), void* state) {
  Writer writer;
  auto& [key, certificate, buffer] = writer;
  tls_check(mbedtls_pk_setup(&key, mbedtls_pk_info_from_type(MBEDTLS_PK_ECKEY)));
  tls_check(mbedtls_ecp_gen_key(MBEDTLS_ECP_DP_SECP256R1, mbedtls_pk_ec(key), random, state));

  mbedtls_x509write_crt_set_subject_key(&certificate, &key);
  mbedtls_x509write_crt_set_issuer_key(&certificate, &key);
  mbedtls_x509write_crt_set_md_alg(&certificate, MBEDTLS_MD_SHA256);
  tls_check(mbedtls_x509write_crt_set_subject_name(&certificate, "CN=hvdrun"));
  tls_check(mbedtls_x509write_crt_set_issuer_name(&certificate, "CN=hvdrun"));
  tls_check(mbedtls_x509write_crt_set_validity(&certificate, "20000101000000", "99991231235959"));
#if MBEDTLS_VERSION_NUMBER >= 0x03040000
  unsigned char serial = 1;
  tls_check(mbedtls_x509write_crt_set_serial_raw(&certificate, &serial, 1));
#endif

  TlsIdentity identity;
  identity.key = writer.last(mbedtls_pk_write_key_der(&key, buffer, sizeof buffer));
  identity.certificate =
      writer.last(mbedtls_x509write_crt_der(&certificate, buffer, sizeof buffer, random, state));
  return identity;
}

}  // namespace

TlsIdentity TlsIdentity::generate() { return make_identity(tls_random, nullptr); }

TlsIdentity TlsIdentity::derive(std::string_view secret) {
  DerivedBytes bytes{secret};
  return make_identity(DerivedBytes::fill, &bytes);
}

std::string fingerprint(std::string_view certificate) {
  return to_hex(crypto::sha256(certificate));
}

std::string read_shared_key(const std::string& path) {
  constexpr size_t kShortest = 32;
  const auto secret = read_file(path, size_t{1} << 20);
  if (!secret) throw InputError(sformat("cannot read the agent key {}: {}", path, errno_text()));
  if (secret->size() < kShortest) {
    throw InputError(
        sformat("the agent key {} is shorter than {} bytes\n"
                "  Make one with: head -c 32 /dev/urandom",
                path, kShortest));
  }
  return crypto::sha256(*secret);
}

int tls_random(void*, unsigned char* bytes, size_t size) {
  return ::getrandom(bytes, size, 0) == static_cast<ssize_t>(size) ? 0 : -1;
}

std::string tls_error_text(int code) {
  char text[200];
  mbedtls_strerror(code, text, sizeof text);
  return text;
}

int tls_check(int result) {
  if (result < 0) throw Error("cannot set up TLS: " + tls_error_text(result));
  return result;
}

}  // namespace hvdrun::transport
