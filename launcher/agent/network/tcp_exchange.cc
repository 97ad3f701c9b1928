#include "launcher/agent/network/tcp_exchange.h"

#include <sys/socket.h>

namespace hvdrun::agent {

TcpExchange::TcpExchange(EventLoop& loop, const net::Endpoint& to, std::string request,
                         WantsMore wants_more, Done done)
    : wants_more_(std::move(wants_more)),
      done_(std::move(done)),
      dial_(loop, {to}, [this, &loop, request = std::move(request)](Fd socket, int error) {
        socket_ = std::move(socket);
        socket_ ? send(loop, request) : finish(error);
      }) {}

void TcpExchange::send(EventLoop& loop, const std::string& request) {
  // Hanging up with a reset leaves no TIME_WAIT on a port that a rank may want next.
  const linger reset{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(socket_.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  if (!request.empty() && ::send(socket_.get(), request.data(), request.size(), MSG_NOSIGNAL) < 0) {
    return finish(errno);
  }
  watcher_.emplace(loop, socket_.get()).on_readable([this] { read(); });
}

void TcpExchange::read() {
  char bytes[1024];
  const ssize_t count = ::recv(socket_.get(), bytes, sizeof bytes, 0);
  if (count < 0) {
    if (errno != EAGAIN && errno != EINTR) finish(errno);
    return;
  }
  answer_.append(bytes, count);
  if (count == 0 || !wants_more_(answer_)) finish(0);
}

void TcpExchange::finish(int error) {
  watcher_.reset();
  socket_.reset();
  std::exchange(done_, nullptr)(std::exchange(answer_, {}), error);
}

}  // namespace hvdrun::agent
