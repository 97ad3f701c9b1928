#include "launcher/transport/port/port_route.h"

#include <utility>

#include "base/format.h"
#include "launcher/protocol/tcp.h"
#include "launcher/protocol/tls_tunnel.h"
#include "launcher/transport/carrier/agent_bootstrap.h"

namespace hvdrun::transport {
namespace {

/// A shell at the other end of a tunnel. Its stderr goes to the container's log.
class TunnelCarrier : public Carrier {
 public:
  TunnelCarrier(EventLoop& loop, std::unique_ptr<TlsTunnel> tunnel, const std::string& command)
      : tunnel_(std::move(tunnel)), plain_(tunnel_->open()), timer_(loop) {
    write_all(plain_.get(), command + "\n");
    set_nonblocking(plain_.get());
  }

  [[nodiscard]] int fd() const override { return plain_.get(); }
  [[nodiscard]] std::string kind() const override { return "TLS"; }
  [[nodiscard]] std::string diagnostics() override { return ""; }
  [[nodiscard]] bool logged_in() const override { return true; }

  void explain_end(std::function<void(Ending)> callback) override {
    timer_.after({}, [callback = std::move(callback)] { callback({}); });
  }

 private:
  std::unique_ptr<TlsTunnel> tunnel_;
  Fd plain_;
  Timer timer_;
};

struct Shared {
  EventLoop& loop;
  const Options& options;
  const AgentImage image;
  const TlsTunnel::Credentials credentials;
};

class PortAttempt : public ConnectAttempt {
 public:
  PortAttempt(const Shared& shared, const std::string& host, int port, Outcome outcome)
      : shared_(shared),
        port_(port),
        outcome_(std::move(outcome)),
        timer_(shared.loop),
        lookup_(shared.loop, host, port, AF_UNSPEC,
                [this](auto found) { dial(std::move(found)); }) {
    const Duration limit = shared.options.connect_timeout;
    timer_.after(limit,
                 [this, limit] { fail(make_timeout(limit, sformat(" on port {}", port_))); });
  }

 private:
  void dial(std::vector<Endpoint> endpoints) {
    if (endpoints.empty()) return fail(make_failure(Cause::kUnknownName));
    dial_.emplace(shared_.loop, std::move(endpoints), port_,
                  [this](Fd socket, std::optional<ConnectFailure> failure) {
                    if (!failure) return secure(std::move(socket));
                    if (failure->cause == Cause::kRefused) {
                      failure->hint = "Run `hvdrun-agent listen` there, on that port.";
                    }
                    fail(*failure);
                  });
  }

  void secure(Fd socket) {
    tunnel_ = std::make_unique<TlsTunnel>(
        shared_.loop, std::move(socket), shared_.credentials, [this](const std::string& error) {
          if (error.empty()) return boot();
          if (!tunnel_->keys_differ()) {
            return fail({Cause::kDropped,
                         sformat("the TLS handshake on port {} failed: {}", port_, error),
                         "Check that `hvdrun-agent listen` is what listens there."});
          }
          fail({Cause::kKeyRejected, sformat("the agent key was not accepted on port {}", port_),
                "Give --agent-key the file that `hvdrun-agent listen` has there."});
        });
  }

  void boot() {
    timer_.cancel();
    auto shell = std::make_unique<TunnelCarrier>(shared_.loop, std::move(tunnel_),
                                                 boot_command(shared_.image));
    bootstrap_.emplace(shared_.loop, std::move(shell), shared_.image,
                       shared_.options.connect_timeout, outcome_);
  }

  void fail(const ConnectFailure& failure) { std::exchange(outcome_.failed, nullptr)(failure); }

  const Shared& shared_;
  const int port_;
  Outcome outcome_;
  Timer timer_;
  Lookup lookup_;
  std::optional<TcpDial> dial_;
  std::unique_ptr<TlsTunnel> tunnel_;
  std::optional<AgentBootstrap> bootstrap_;
};

class PortRoute : public Route {
 public:
  PortRoute(EventLoop& loop, const Options& options)
      : shared_{loop,
                options,
                AgentImage(options.agent_path),
                {.shared_key = read_shared_key(options.agent_key_file)}} {}

  std::unique_ptr<ConnectAttempt> start(const Destination& destination, Outcome outcome) override {
    const int port = destination.port != 0 ? destination.port : shared_.options.agent_port;
    return std::make_unique<PortAttempt>(shared_, destination.host, port, std::move(outcome));
  }

 private:
  Shared shared_;
};

}  // namespace

std::unique_ptr<Route> make_port_route(EventLoop& loop, const Options& options) {
  return std::make_unique<PortRoute>(loop, options);
}

}  // namespace hvdrun::transport
