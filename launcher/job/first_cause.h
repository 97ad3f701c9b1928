#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "contract/failure.h"
#include "launcher/job/outcome.h"
#include "launcher/job/start_method.h"

namespace hvdrun::launcher {

/// Finds the failure that the others follow from, and writes the failure block. No I/O.
///
/// When a rank fails its peers fail too, and often exit before it does. Each of them reports whom
/// it lost, so the search follows those reports back to a rank that blames nobody else.
class FirstCause {
 public:
  /// An exit that is still to come, and would tell more than those seen so far.
  struct Wait {
    Duration limit{};
    std::string what;  ///< "rank 1 on node2 to exit, since it failed first"
    /// The process is in its exit handlers. SIGINT ends those of Python, and leaves its status.
    bool in_exit_handlers = false;
  };

  FirstCause() = default;
  explicit FirstCause(const StartMethod& method) : method_(&method) {}

  void started(protocol::ProcessId id, std::string host);
  // These ignore a process that is not running.
  /// An empty `failure` withdraws the report, since the rank has recovered.
  void reported(int rank, std::optional<contract::Failure> failure);
  void exited(const protocol::Exit& exit);
  /// No exit will be seen. If this is the cause, the job ends with `outcome`.
  void lost(protocol::ProcessId id, const Outcome& outcome);
  /// The process is gone for a reason that is no failure.
  void excuse(protocol::ProcessId id);
  /// Ranks that fail from now on did so after the first cause, however they fail.
  void close_order() { order_closed_ = true; }

  [[nodiscard]] bool is_running(protocol::ProcessId id) const;
  [[nodiscard]] bool ranks_running() const { return running_ranks_ > 0; }
  [[nodiscard]] bool any_failure() const { return !failures_.empty(); }
  // These need a failure.
  [[nodiscard]] Outcome outcome() const;
  [[nodiscard]] std::optional<Wait> wait() const;
  [[nodiscard]] const std::string& host_of_cause() const { return find().origin->host; }
  [[nodiscard]] protocol::ProcessId process_of_cause() const { return find().origin->id; }

 private:
  struct Process {
    protocol::ProcessId id;
    std::string host;
    bool running = true;
    bool failed = false;
    std::optional<contract::Failure> report;
    protocol::Exit exit;
    StartMethod::Reading reading;
    std::optional<Outcome> loss;
    bool late = false;            ///< It ended after close_order().
    bool timed_out = false;       ///< It gave up waiting for a rank that it does not name.
    bool got_wrong_size = false;  ///< It and a peer called collectives of different sizes.
  };

  /// Where the reports lead, and the last of them.
  struct Trace {
    const Process* origin = nullptr;
    const contract::Failure* accusation = nullptr;
  };

  Process* end(protocol::ProcessId id);
  [[nodiscard]] const Process* accused_by(const contract::Failure& report) const;
  [[nodiscard]] Trace trace_from(const Process& start) const;
  [[nodiscard]] Trace find() const;
  [[nodiscard]] bool speaks_for_itself(const Trace& trace) const;
  [[nodiscard]] Outcome describe_cause() const;
  [[nodiscard]] std::string host_to_blame() const;
  [[nodiscard]] const Process* first_lost() const;
  [[nodiscard]] std::string name_of(const Process& process) const;
  [[nodiscard]] std::string describe(const Process& process) const;
  [[nodiscard]] std::string describe_accused(const Trace& trace) const;
  [[nodiscard]] std::string describe_own_failure(const Process& origin) const;
  [[nodiscard]] std::string describe_mismatch(const Process& origin) const;
  [[nodiscard]] std::string ranks_on_hosts(const std::vector<int>& ranks) const;
  [[nodiscard]] std::string other_failures(const Process& origin, const Process& quoted) const;

  const StartMethod* method_ = &kDirectStart;
  std::map<protocol::ProcessId, Process> processes_;
  int running_ranks_ = 0;
  bool a_rank_succeeded_ = false;
  bool order_closed_ = false;
  /// In the order seen: the processes that reported or failed, and those that failed.
  std::vector<protocol::ProcessId> witnesses_;
  std::vector<protocol::ProcessId> failures_;
};

}  // namespace hvdrun::launcher
