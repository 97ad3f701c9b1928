#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "launcher/hosts/agent_connection.h"
#include "launcher/spec/job_spec.h"

namespace hvdrun::launcher {

/// The agents of one job. Each stage of the job takes its turn at listening to them.
class Fleet {
 public:
  struct Listener {
    std::function<void(int agent, protocol::ToLauncher&)> message;
    std::function<void(int agent)> ended;
  };

  /// A survey also probes for libraries, which a job has no time for.
  enum class Purpose { kJob, kSurvey };

  Fleet(EventLoop& loop, const JobSpec& spec, Purpose purpose);

  /// Reaches and probes the hosts, all at once. Runs the loop until each is ready or has failed,
  /// and says who is pending if that takes long.
  void start(const std::vector<discovery::Host>& hosts);

  /// Throws StartFailure, naming every host that failed.
  void require_all_ready() const;

  /// Runs the loop, for `listener`, until someone stops it.
  void run(Listener listener);

  [[nodiscard]] int size() const { return static_cast<int>(agents_.size()); }
  AgentConnection& operator[](int agent) { return agents_[agent]; }
  const AgentConnection& operator[](int agent) const { return agents_[agent]; }
  [[nodiscard]] const discovery::Host& host(int agent) const { return hosts_[agent]; }
  EventLoop& loop() { return loop_; }

 private:
  void state_changed(int agent);
  void watch_for_stall();
  void report_progress(Duration pause);
  [[nodiscard]] bool pending(int agent) const;

  EventLoop& loop_;
  const JobSpec& spec_;
  Purpose purpose_;
  transport::Connector connector_;
  std::vector<discovery::Host> hosts_;
  std::deque<AgentConnection> agents_;
  Listener listener_;
  bool starting_ = false;
  Timer stall_;
  Timer progress_;
};

}  // namespace hvdrun::launcher
