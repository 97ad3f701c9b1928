#include "launcher/protocol/tls_tunnel.h"

#include <mbedtls/net_sockets.h>
#include <mbedtls/ssl.h>
#include <mbedtls/version.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>
#include <utility>

namespace hvdrun::transport {
namespace {

constexpr size_t kRecordSize = 16384;
constexpr std::string_view kKeyName = "hvdrun";
// TLS 1.2 with forward secrecy, which Mbed TLS 2 and 3 have in common.
constexpr int kWithIdentity[] = {MBEDTLS_TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256, 0};
constexpr int kWithSharedKey[] = {MBEDTLS_TLS_ECDHE_PSK_WITH_CHACHA20_POLY1305_SHA256, 0};

bool must_wait() { return errno == EAGAIN || errno == EINTR; }

int send_bytes(void* socket, const unsigned char* bytes, size_t size) {
  const ssize_t sent = ::send(static_cast<Fd*>(socket)->get(), bytes, size, MSG_NOSIGNAL);
  if (sent >= 0) return static_cast<int>(sent);
  return must_wait() ? MBEDTLS_ERR_SSL_WANT_WRITE : MBEDTLS_ERR_NET_SEND_FAILED;
}

int receive_bytes(void* socket, unsigned char* bytes, size_t size) {
  const ssize_t got = ::recv(static_cast<Fd*>(socket)->get(), bytes, size, 0);
  if (got >= 0) return static_cast<int>(got);
  return must_wait() ? MBEDTLS_ERR_SSL_WANT_READ : MBEDTLS_ERR_NET_RECV_FAILED;
}

bool is_pending(int result) {
  return result == MBEDTLS_ERR_SSL_WANT_READ || result == MBEDTLS_ERR_SSL_WANT_WRITE;
}

}  // namespace

struct TlsTunnel::Tls {
  Tls() {
    mbedtls_ssl_init(&session);
    mbedtls_ssl_config_init(&config);
    mbedtls_x509_crt_init(&certificate);
    mbedtls_pk_init(&key);
  }
  ~Tls() {
    mbedtls_ssl_free(&session);
    mbedtls_ssl_config_free(&config);
    mbedtls_x509_crt_free(&certificate);
    mbedtls_pk_free(&key);
  }

  void use(const TlsIdentity& identity) {
    tls_check(mbedtls_x509_crt_parse_der(&certificate, as_unsigned(identity.certificate),
                                         identity.certificate.size()));
#if MBEDTLS_VERSION_MAJOR >= 3
    tls_check(mbedtls_pk_parse_key(&key, as_unsigned(identity.key), identity.key.size(), nullptr, 0,
                                   tls_random, nullptr));
#else
    tls_check(
        mbedtls_pk_parse_key(&key, as_unsigned(identity.key), identity.key.size(), nullptr, 0));
#endif
    tls_check(mbedtls_ssl_conf_own_cert(&config, &certificate, &key));
    // No authority vouches for the peer. The handshake still proves that it holds the key.
    mbedtls_ssl_conf_authmode(&config, MBEDTLS_SSL_VERIFY_OPTIONAL);
  }

  mbedtls_ssl_context session{};
  mbedtls_ssl_config config{};
  mbedtls_x509_crt certificate{};
  mbedtls_pk_context key{};
};

TlsTunnel::TlsTunnel(EventLoop& loop, Fd socket, const Credentials& credentials,
                     HandshakeDone handshake_done)
    : loop_(loop),
      socket_(std::move(socket)),
      tls_(std::make_unique<Tls>()),
      socket_watcher_(loop, socket_.get()),
      handshake_done_(std::move(handshake_done)) {
  const int on = 1;
  ::setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  set_nonblocking(socket_.get());

  mbedtls_ssl_config* config = &tls_->config;
  tls_check(mbedtls_ssl_config_defaults(
      config, credentials.is_server ? MBEDTLS_SSL_IS_SERVER : MBEDTLS_SSL_IS_CLIENT,
      MBEDTLS_SSL_TRANSPORT_STREAM, MBEDTLS_SSL_PRESET_DEFAULT));
#if MBEDTLS_VERSION_MAJOR >= 3
  mbedtls_ssl_conf_max_tls_version(config, MBEDTLS_SSL_VERSION_TLS1_2);
#endif
  mbedtls_ssl_conf_rng(config, tls_random, nullptr);
  mbedtls_ssl_conf_ciphersuites(config, credentials.identity ? kWithIdentity : kWithSharedKey);
  if (credentials.identity) {
    tls_->use(*credentials.identity);
  } else {
    tls_check(mbedtls_ssl_conf_psk(config, as_unsigned(credentials.shared_key),
                                   credentials.shared_key.size(), as_unsigned(kKeyName),
                                   kKeyName.size()));
  }
  tls_check(mbedtls_ssl_setup(&tls_->session, config));
  mbedtls_ssl_set_bio(&tls_->session, &socket_, send_bytes, receive_bytes, nullptr);
  socket_watcher_.on_writable([this] { shake_hands(); });
}

TlsTunnel::~TlsTunnel() {
  while (plain_ && move_outward()) {
  }
}

void TlsTunnel::shake_hands() {
  const int result = mbedtls_ssl_handshake(&tls_->session);
  const auto again_if = [&](int wanted) {
    return result == wanted ? EventLoop::Callback([this] { shake_hands(); }) : nullptr;
  };
  socket_watcher_.on_readable(again_if(MBEDTLS_ERR_SSL_WANT_READ));
  socket_watcher_.on_writable(again_if(MBEDTLS_ERR_SSL_WANT_WRITE));
  if (is_pending(result)) return;
  keys_differ_ =
      result == MBEDTLS_ERR_SSL_INVALID_MAC || result == MBEDTLS_ERR_SSL_FATAL_ALERT_MESSAGE;
  std::exchange(handshake_done_, nullptr)(result == 0 ? "" : tls_error_text(result));
}

std::string TlsTunnel::peer_fingerprint() const {
  const mbedtls_x509_crt* peer = mbedtls_ssl_get_peer_cert(&tls_->session);
  return peer ? fingerprint({reinterpret_cast<const char*>(peer->raw.p), peer->raw.len}) : "";
}

Fd TlsTunnel::open(std::function<void()> ended) {
  auto [ours, theirs] = make_socket_pair();
  plain_ = std::move(ours);
  set_nonblocking(plain_.get());
  plain_watcher_ = std::make_unique<FdWatcher>(loop_, plain_.get());
  plain_watcher_->on_writable([this] { relay(); });
  ended_ = std::move(ended);
  return std::move(theirs);
}

bool TlsTunnel::move_outward() {
  if (!sending_) return false;
  if (outgoing_.empty()) {
    char block[kRecordSize];
    const ssize_t got = ::recv(plain_.get(), block, sizeof block, 0);
    if (got < 0 && must_wait()) return false;
    if (got <= 0) {
      ::shutdown(socket_.get(), SHUT_WR);
      return sending_ = false;
    }
    outgoing_.assign(block, got);
  }
  const int sent = mbedtls_ssl_write(&tls_->session, as_unsigned(outgoing_), outgoing_.size());
  if (is_pending(sent)) return false;
  if (sent < 0) {
    ::shutdown(plain_.get(), SHUT_RD);
    return sending_ = false;
  }
  outgoing_.erase(0, sent);
  return true;
}

bool TlsTunnel::move_inward() {
  if (!receiving_) return false;
  if (incoming_.empty()) {
    unsigned char block[kRecordSize];
    const int got = mbedtls_ssl_read(&tls_->session, block, sizeof block);
    if (is_pending(got)) return false;
    if (got <= 0) {
      ::shutdown(plain_.get(), SHUT_WR);
      return receiving_ = false;
    }
    incoming_.assign(block, block + got);
  }
  const ssize_t sent = ::send(plain_.get(), incoming_.data(), incoming_.size(), MSG_NOSIGNAL);
  if (sent < 0 && must_wait()) return false;
  // With nobody left to read, keep draining: closing on unread bytes would reset the connection
  // and lose what we sent last.
  incoming_.erase(0, sent < 0 ? incoming_.size() : sent);
  return true;
}

void TlsTunnel::relay() {
  constexpr int kRecordsPerTurn = 16;  // Leaves the loop time for others.
  for (int i = 0; i < kRecordsPerTurn && move_outward(); ++i) {
  }
  for (int i = 0; i < kRecordsPerTurn && move_inward(); ++i) {
  }
  const auto again_if = [this](bool wanted) {
    return wanted ? EventLoop::Callback([this] { relay(); }) : nullptr;
  };
  const bool holds_input = !incoming_.empty() || mbedtls_ssl_check_pending(&tls_->session);
  plain_watcher_->on_readable(again_if(sending_ && outgoing_.empty()));
  socket_watcher_.on_writable(again_if(sending_ && !outgoing_.empty()));
  socket_watcher_.on_readable(again_if(receiving_ && !holds_input));
  plain_watcher_->on_writable(again_if(receiving_ && holds_input));
  if (!sending_ && !receiving_ && ended_) std::exchange(ended_, nullptr)();
}

}  // namespace hvdrun::transport
