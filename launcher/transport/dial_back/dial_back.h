#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "launcher/transport/carrier/carrier.h"
#include "launcher/transport/carrier/route.h"
#include "launcher/transport/dial_back/dial_back_listener.h"

namespace hvdrun::transport {

class DialBack;

/// A local program, such as srun, that runs dial_back_script() on one host or several. With
/// several, each report starts with the host's name. The attempts and links that use the program
/// share ownership of the AgentStarter.
class AgentStarter {
 public:
  AgentStarter(EventLoop& loop, std::unique_ptr<Carrier> program);
  ~AgentStarter();

  [[nodiscard]] Carrier& program() { return *program_; }
  /// The program's stderr, without those of its own messages that do not mention the host `name`.
  [[nodiscard]] std::string diagnostics(const std::string& name);

 private:
  friend class DialBack;

  void read();
  void end(const Carrier::Ending& ending);

  std::unique_ptr<Carrier> program_;
  FdWatcher watcher_;
  std::string line_;
  std::map<std::string, DialBack*> waiting_;
  bool has_links_ = false;
};

/// Waits for one host's agent to dial back.
class DialBack : public ConnectAttempt {
 public:
  /// The attempt fails if the agent does not connect within `wait_limit`.
  DialBack(EventLoop& loop, DialBackListener& listener, Duration wait_limit, Outcome outcome);
  ~DialBack() override;

  /// `name` is empty if the starter serves this host alone.
  void await(std::shared_ptr<AgentStarter> starter, std::string name);
  /// Suspends the timeout until the script reports that it has started. `reason` explains the
  /// delay.
  void await_start(const ConnectFailure& reason);
  /// Records that the agent will run on this machine, and may get all of the launcher's variables.
  void mark_local() { is_local_ = true; }
  /// Ends the attempt. Outcome::failed is called later, from the loop.
  void fail(const ConnectFailure& failure);

 private:
  friend class AgentStarter;

  void start_clock();
  void handle(const std::string& report);
  void stop_waiting();

  DialBackListener& listener_;
  const Duration wait_limit_;
  Outcome outcome_;
  Timer timer_;
  std::shared_ptr<AgentStarter> starter_;
  std::string name_;
  std::string fingerprint_;
  bool is_local_ = false;
};

}  // namespace hvdrun::transport
