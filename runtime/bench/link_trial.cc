#include "runtime/bench/link_trial.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"

namespace hvdrun::bench {
namespace {

constexpr int kRoundTrips = 51;
constexpr Duration kStreamTime = std::chrono::milliseconds(250);
constexpr size_t kBlockBytes = size_t{256} << 10;

void send_bytes(const Fd& socket, const std::string& bytes) {
  if (::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) < 0)
    throw_errno("cannot send");
}

size_t receive_into(const Fd& socket, std::string& room) {
  const ssize_t got = ::recv(socket.get(), room.data(), room.size(), 0);
  if (got < 0) throw_errno("cannot receive");
  return got;
}

double median_round_trip(const Fd& socket, bool leads) {
  std::string ball = "o";
  std::vector<Duration> times;
  for (int i = 0; i < kRoundTrips; ++i) {
    const TimePoint start = Clock::now();
    if (leads) send_bytes(socket, ball);
    if (receive_into(socket, ball) == 0) throw Error("the connection was closed");
    if (!leads) send_bytes(socket, ball);
    times.push_back(Clock::now() - start);
  }
  std::sort(times.begin(), times.end());
  return to_seconds(times[times.size() / 2]);
}

void send_stream(const Fd& socket) {
  const std::string block(kBlockBytes, 'x');
  for (const TimePoint end = Clock::now() + kStreamTime; Clock::now() < end;) {
    send_bytes(socket, block);
  }
  ::shutdown(socket.get(), SHUT_WR);
}

double receive_stream(const Fd& socket) {
  std::string block(kBlockBytes, '\0');
  const TimePoint start = Clock::now();
  size_t total = 0;
  while (const size_t got = receive_into(socket, block)) total += got;
  return static_cast<double>(total) / to_seconds(Clock::now() - start);
}

}  // namespace

LinkFigures try_link(const Fd& socket, bool leads) {
  const int on = 1;
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  // Keep the unsent queue short, so that the sender's and the receiver's timers stop together.
  const int unsent = kBlockBytes;
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &unsent, sizeof unsent);
  ::fcntl(socket.get(), F_SETFL, 0);
  LinkFigures figures{.round_trip = median_round_trip(socket, leads)};
  if (leads) send_stream(socket);
  figures.rate = receive_stream(socket);
  if (!leads) send_stream(socket);
  return figures;
}

}  // namespace hvdrun::bench
