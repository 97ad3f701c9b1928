#include "launcher/protocol/tcp.h"

#include "base/format.h"

namespace hvdrun::transport {
namespace {

std::optional<ConnectFailure> connect_failure(int error, int port) {
  if (error == 0) return std::nullopt;
  const std::string where = sformat(" on port {}", port);
  if (error == ECONNREFUSED) return make_failure(Cause::kRefused, where);
  if (error == ETIMEDOUT) return make_failure(Cause::kTimeout, where);
  if (error == ECONNRESET) return make_failure(Cause::kDropped);
  if (error == EHOSTUNREACH || error == ENETUNREACH) return make_failure(Cause::kUnreachable);
  return make_failure(Cause::kOther, where + ": " + errno_text(error));
}

}  // namespace

TcpDial::TcpDial(EventLoop& loop, std::vector<Endpoint> endpoints, int port, Callback callback)
    : dial_(loop, std::move(endpoints),
            [port, callback = std::move(callback)](Fd socket, int error) {
              callback(std::move(socket), connect_failure(error, port));
            }) {}

}  // namespace hvdrun::transport
