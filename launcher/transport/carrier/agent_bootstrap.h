#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "launcher/transport/carrier/agent_image.h"
#include "launcher/transport/carrier/carrier.h"
#include "launcher/transport/carrier/route.h"

namespace hvdrun::transport {

/// The launcher's side of boot_script(). Skips the login's own output, uploads the agent if asked,
/// and passes the carrier to Outcome::connected when the agent starts. Fails after `wait_limit`
/// without progress.
class AgentBootstrap : public ConnectAttempt {
 public:
  AgentBootstrap(EventLoop& loop, std::unique_ptr<Carrier> carrier, const AgentImage& image,
                 Duration wait_limit, Outcome outcome);
  ~AgentBootstrap() override;

 private:
  void read();
  void handle(const std::string& report);
  void upload();
  void explain_end();
  void expect_progress();
  void fail(ConnectFailure failure);

  std::unique_ptr<Carrier> carrier_;
  std::unique_ptr<FdWatcher> watcher_;
  const AgentImage& image_;
  Duration wait_limit_;
  Outcome outcome_;
  Timer timer_;
  std::string line_;
  std::string login_output_;
  std::string_view unsent_;
};

}  // namespace hvdrun::transport
