#include "launcher/transport/dial_back/dial_back_listener.h"

#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "device_probe/interfaces.h"

namespace hvdrun::transport {
namespace {

// Anyone can connect, so unauthenticated connections are limited in duration and number.
constexpr auto kLongestVisit = std::chrono::seconds(60);

/// Leaves most descriptors to the job. The launcher has room for eight for each host.
size_t most_visitors() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return std::min<rlim_t>(limit.rlim_cur / 4, 4096);
}

/// IPv4 addresses come first. Loopback would lead a worker to itself, so it is only a last resort.
std::vector<std::string> own_addresses() {
  auto interfaces = device_probe::list_interfaces();
  std::ranges::stable_partition(interfaces, [](const auto& each) { return !each.ipv6; });
  std::vector<std::string> addresses;
  for (const auto& each : interfaces) {
    if (each.up && !each.loopback && !each.link_local) addresses.push_back(each.address);
  }
  if (addresses.empty()) addresses.emplace_back("127.0.0.1");
  return addresses;
}

}  // namespace

struct DialBackListener::PendingConnection {
  PendingConnection(EventLoop& loop, Fd accepted)
      : socket(std::move(accepted)),
        watcher(std::make_unique<FdWatcher>(loop, socket.get())),
        deadline(loop) {}

  Fd socket;
  std::unique_ptr<FdWatcher> watcher;
  Timer deadline;
  size_t bytes_sent = 0;
  std::unique_ptr<TlsTunnel> tunnel;
  std::string fingerprint;  ///< Once the handshake is over.
};

DialBackListener::DialBackListener(EventLoop& loop, const AgentImage& image, const Options& options)
    : loop_(loop),
      image_(image),
      target_{.addresses = own_addresses(), .fingerprint = fingerprint(identity_.certificate)},
      acceptor_(loop, net::listen("", options.low_port, options.high_port),
                {.accepted = [this](Fd socket) { admit(std::move(socket)); },
                 .exhausted = [this](int /*error*/) { make_room(); }}),
      matching_(loop) {
  target_.port = acceptor_.port();
}

DialBackListener::~DialBackListener() = default;

void DialBackListener::expect(const std::string& fingerprint, Claim claim) {
  claims_[fingerprint] = std::move(claim);
  matching_.after({}, [this] { match(); });
}

void DialBackListener::make_room() {
  if (pending_connections_.empty()) return;
  pending_connections_.pop_front();
  acceptor_.resume();
}

void DialBackListener::admit(Fd socket) {
  if (pending_connections_.size() >= most_visitors()) make_room();
  const auto pending =
      pending_connections_.emplace(pending_connections_.end(), loop_, std::move(socket));
  pending->deadline.after(kLongestVisit, [this, pending] { pending_connections_.erase(pending); });
  pending->watcher->on_readable([this, pending] { greet(pending); });
}

void DialBackListener::greet(PendingIterator pending) {
  char first = 0;
  const ssize_t seen = ::recv(pending->socket.get(), &first, 1, MSG_PEEK);
  if (seen < 0 && errno == EAGAIN) return;
  if (seen <= 0) {
    pending_connections_.erase(pending);
  } else if (first == '\n') {
    ::recv(pending->socket.get(), &first, 1, 0);
    pending->watcher->on_readable(nullptr);
    pending->watcher->on_writable([this, pending] { send_image(pending); });
  } else {
    pending->watcher.reset();
    pending->tunnel = std::make_unique<TlsTunnel>(
        loop_, std::move(pending->socket),
        TlsTunnel::Credentials{.is_server = true, .identity = &identity_},
        [this, pending](const std::string& error) {
          if (error.empty()) pending->fingerprint = pending->tunnel->peer_fingerprint();
          if (pending->fingerprint.empty()) pending_connections_.erase(pending);
          match();
        });
  }
}

void DialBackListener::send_image(PendingIterator pending) {
  const std::string_view rest = std::string_view(image_.bytes).substr(pending->bytes_sent);
  const ssize_t sent = ::send(pending->socket.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
  if (sent < 0 && errno == EAGAIN) return;
  if (sent < 0 || sent == std::ssize(rest)) {
    pending_connections_.erase(pending);
  } else {
    pending->bytes_sent += sent;
  }
}

void DialBackListener::match() {
  const auto pending =
      std::ranges::find_if(pending_connections_, [this](const PendingConnection& each) {
        return !each.fingerprint.empty() && claims_.contains(each.fingerprint);
      });
  if (pending == pending_connections_.end()) return;
  const Claim claim = std::move(claims_.extract(pending->fingerprint).mapped());
  auto tunnel = std::move(pending->tunnel);
  pending_connections_.erase(pending);
  matching_.after({}, [this] { match(); });
  claim(std::move(tunnel));
}

}  // namespace hvdrun::transport
