#include "launcher/join/leader_call.h"

#include <utility>

namespace hvdrun::launcher {

using transport::Cause;

LeaderCall::LeaderCall(EventLoop& loop, const JobSpec& spec, std::string key, Callbacks callbacks)
    : loop_(loop),
      port_(spec.join->port),
      credentials_{.shared_key = std::move(key)},
      callbacks_(std::move(callbacks)),
      deadline_(loop) {
  const Duration limit = spec.transport.connect_timeout;
  deadline_.after(limit, [this, limit] { fail(transport::make_timeout(limit)); });
  lookup_.emplace(loop, spec.join->host, port_, AF_UNSPEC,
                  [this](auto endpoints) { dial(std::move(endpoints)); });
}

void LeaderCall::dial(std::vector<net::Endpoint> endpoints) {
  if (callbacks_.resolved && !callbacks_.resolved(endpoints)) return deadline_.cancel();
  if (endpoints.empty()) return fail(transport::make_failure(Cause::kUnknownName));
  dial_.emplace(loop_, std::move(endpoints), port_, [this](Fd socket, const auto& failure) {
    if (failure) return fail(*failure);
    tunnel_ = std::make_unique<transport::TlsTunnel>(
        loop_, std::move(socket), credentials_,
        [this](const auto& error) { handshake_done(error); });
  });
}

void LeaderCall::handshake_done(const std::string& error) {
  if (!error.empty()) {
    return fail({tunnel_->keys_differ() ? Cause::kKeyRejected : Cause::kDropped,
                 "the TLS handshake failed: " + error});
  }
  deadline_.cancel();
  Fd stream = tunnel_->open();
  std::exchange(callbacks_.connected, nullptr)({std::move(tunnel_), std::move(stream)});
}

void LeaderCall::fail(const transport::ConnectFailure& failure) {
  deadline_.cancel();
  lookup_.reset();
  dial_.reset();
  tunnel_.reset();
  std::exchange(callbacks_.failed, nullptr)(failure);
}

}  // namespace hvdrun::launcher
