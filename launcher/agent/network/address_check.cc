#include "launcher/agent/network/address_check.h"

#include <sys/socket.h>

namespace hvdrun::agent {

AddressCheck::AddressCheck(EventLoop& loop, std::optional<protocol::PortRange> ports,
                           std::string token, Send send)
    : loop_(loop), send_(std::move(send)) {
  auto greet = [token = std::move(token)](Fd caller) {
    ::send(caller.get(), token.data(), token.size(), MSG_NOSIGNAL);
  };
  auto give_up = [this](int error) {
    acceptor_.reset();
    throw_errno("cannot answer the other hosts", error);
  };
  acceptor_.emplace(loop, listen_anywhere(ports), net::Acceptor::Callbacks{greet, give_up});
  send_(protocol::Listening{static_cast<uint16_t>(acceptor_->port())});
}

AddressCheck::AddressCheck(EventLoop& loop, Send send) : loop_(loop), send_(std::move(send)) {
  send_(protocol::Listening{0});
}

void AddressCheck::dial(const protocol::Dial& request) {
  const auto wants_more = [token = request.token](const std::string& greeting) {
    return greeting != token && token.starts_with(greeting);
  };
  const auto call = calls_.emplace(calls_.end());
  call->emplace(loop_, net::Endpoint{request.address, request.port}, "", wants_more,
                [this, call, request](const std::string& greeting, int error) {
                  calls_.erase(call);
                  const char* mismatch =
                      greeting == request.token ? "" : "Another machine answered";
                  send_(protocol::Dialed{request.host, request.candidate,
                                         error != 0 ? errno_text(error) : mismatch});
                });
}

}  // namespace hvdrun::agent
