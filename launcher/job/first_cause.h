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

/// Finds the failure that caused all the others, and formats the failure report. No I/O.
///
/// When a rank fails, its peers fail too, and often exit before it does. Each peer reports which
/// rank it lost, so the search follows the reports back to a rank that blames no other.
class FirstCause {
 public:
  /// A pending exit that is worth waiting for, because it would explain the failure better.
  struct Wait {
    Duration limit{};
    std::string what;  ///< "rank 1 on node2 to exit, since it failed first"
    /// The process is in its exit handlers. SIGINT interrupts Python's handlers without changing
    /// the exit status.
    bool in_exit_handlers = false;
  };

  FirstCause() = default;
  explicit FirstCause(const StartMethod& method) : method_(&method) {}

  void started(protocol::ProcessId id, std::string host);
  // reported(), exited(), lost() and excuse() ignore a process that is not running.
  /// An empty `failure` withdraws the report, since the rank has recovered.
  void reported(int rank, std::optional<contract::Failure> failure);
  void exited(const protocol::Exit& exit);
  /// Ends a process whose exit will not be reported, as when its host is lost. If this loss is the
  /// first cause, the job ends with `outcome`.
  void lost(protocol::ProcessId id, const Outcome& outcome);
  /// Marks the process as ended without counting a failure.
  void excuse(protocol::ProcessId id);
  /// Treats every later exit as a result of the first cause, not as an independent failure.
  void treat_later_exits_as_secondary() { order_closed_ = true; }

  [[nodiscard]] bool is_running(protocol::ProcessId id) const;
  [[nodiscard]] bool ranks_running() const { return running_ranks_ > 0; }
  [[nodiscard]] bool any_failure() const { return !failures_.empty(); }
  // Call these only if any_failure() is true.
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
    StartMethod::ExitMeaning exit_meaning;
    std::optional<Outcome> loss;
    bool late = false;            ///< It ended after treat_later_exits_as_secondary().
    bool timed_out = false;       ///< It gave up waiting for a rank that it does not name.
    bool got_wrong_size = false;  ///< It and a peer called collectives of different sizes.
  };

  /// The process at the end of a chain of failure reports, and the report that blames it, if any.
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
  /// Both are in order of arrival. `witnesses_` has the processes that sent a report or failed, and
  /// `failures_` only those that failed.
  std::vector<protocol::ProcessId> witnesses_;
  std::vector<protocol::ProcessId> failures_;
};

}  // namespace hvdrun::launcher
