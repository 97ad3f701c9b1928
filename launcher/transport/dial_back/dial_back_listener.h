#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/net.h"
#include "launcher/protocol/tls_tunnel.h"
#include "launcher/transport/carrier/agent_image.h"
#include "launcher/transport/carrier/options.h"

namespace hvdrun::transport {

/// The launcher's listener for agents that were started without a stdin. A connection is trusted
/// only once its key's fingerprint has been reported through the program that started the agent.
/// Anyone may download the agent from the same port: the agent is not secret, and the receiver
/// verifies its checksum.
class DialBackListener {
 public:
  using Claim = std::function<void(std::unique_ptr<TlsTunnel>)>;

  /// Throws Error if it cannot listen.
  DialBackListener(EventLoop& loop, const AgentImage& image, const Options& options);
  ~DialBackListener();

  [[nodiscard]] const DialBackTarget& target() const { return target_; }

  /// Calls back from the loop, once the agent with this key has connected.
  void expect(const std::string& fingerprint, Claim claim);
  void forget(const std::string& fingerprint) { claims_.erase(fingerprint); }

 private:
  struct PendingConnection;
  using PendingIterator = std::list<PendingConnection>::iterator;

  void admit(Fd socket);
  void make_room();
  void greet(PendingIterator pending);
  void send_image(PendingIterator pending);
  void match();

  EventLoop& loop_;
  const AgentImage& image_;
  const TlsIdentity identity_ = TlsIdentity::generate();
  DialBackTarget target_;
  net::Acceptor acceptor_;
  std::list<PendingConnection> pending_connections_;
  std::map<std::string, Claim> claims_;
  Timer matching_;
};

}  // namespace hvdrun::transport
