#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "launcher/elastic/admission.h"

namespace hvdrun::elastic {

/// The agents of an elastic job, each reached, probed and checked on its own while the job goes
/// on. An agent's number is never used again. Loop thread only.
class HostPool {
 public:
  /// Only `message` is called for an agent that has been released.
  struct Callbacks {
    /// Again whenever its number of slots changes.
    std::function<void(const std::string& name, int slots)> ready;
    /// `status` is not 0 if the host answered, but cannot run the job.
    std::function<void(const std::string& name, const std::string& why, int status)> failed;
    std::function<void(const std::string& name)> preempted;
    std::function<void(int agent, protocol::ToLauncher&)> message;
    std::function<void(int agent)> ended;
  };

  HostPool(EventLoop& loop, const launcher::JobSpec& spec, Callbacks callbacks);

  /// Takes the new list, and returns the names by which its hosts go.
  std::vector<std::string> list(const std::vector<discovery::Host>& hosts);
  void connect(const std::string& name);
  /// Has the agent stop its workers with `signal`, and exit.
  void release(const std::string& name, int signal);
  void release_all(int signal);

  /// Do nothing for an agent that has ended.
  void send(int agent, const protocol::ToAgent& message);
  void send_to_all(const protocol::ToAgent& message);

  /// For a host that is ready. Its `ranks` are its slots.
  [[nodiscard]] const launcher::JobHost& host(const std::string& name) const;
  /// For an agent that has not ended.
  [[nodiscard]] const std::string& name_of(int agent) const { return agents_.at(agent).host.name; }
  [[nodiscard]] bool empty() const { return agents_.empty(); }

 private:
  struct Agent {
    enum class Stage { kConnecting, kListening, kQueued, kReady, kReleased };
    explicit Agent(EventLoop& loop) : timer(loop) {}

    Stage stage = Stage::kConnecting;
    discovery::Host listed;
    launcher::JobHost host;
    uint16_t port = 0;
    bool settled = false;  ///< Another machine has reached its interface.
    std::unique_ptr<AgentConnection> connection;
    Timer timer;
  };

  void state_changed(Agent& agent);
  void check(Agent& agent);
  void describe(Agent& agent);
  void receive(Agent& agent, protocol::ToLauncher& message);
  void admit_soon();
  void admit_next();
  void admit(Agent& agent);
  void make_ready(Agent& agent);
  void fail(Agent& agent, const std::string& why, int status = 0);
  void stop(Agent& agent, int signal);
  [[nodiscard]] std::string token_of(const Agent& agent) const;

  EventLoop& loop_;
  const launcher::JobSpec& spec_;
  Callbacks callbacks_;
  launcher::InterfaceFilter filter_;
  transport::Connector connector_;
  std::string secret_;
  std::map<std::string, discovery::Host> listed_;
  std::map<int, Agent> agents_;
  std::map<std::string, int> agent_of_;  ///< But for the released.
  int next_agent_ = 0;
  std::optional<Admission> admission_;
  int next_call_ = 0;
  Timer admitter_;
};

}  // namespace hvdrun::elastic
