#pragma once

#include "launcher/job/first_cause.h"
#include "launcher/job/policy.h"
#include "launcher/job/rank_setup.h"

namespace hvdrun::launcher {

/// The policy for a job whose ranks stay the same. The job ends when all ranks have succeeded, or
/// when a rank has failed and FirstCause has no more exits to wait for.
class FixedPolicy : public Policy {
 public:
  FixedPolicy(Layout layout, std::vector<SpawnTask> tasks, const StartMethod& method);

  /// If the job fails on `host`, waits briefly to see whether ranks on other hosts fail with the
  /// same error. The delay is worthwhile only if this failure would get the host replaced.
  void double_check(std::string host) { doubted_host_ = std::move(host); }

  Actions on(const Event& event, TimePoint now) override;
  [[nodiscard]] std::optional<TimePoint> deadline() const override { return deadline_; }
  [[nodiscard]] std::vector<std::string> hosts_by_rank() const override;
  [[nodiscard]] std::optional<Outcome> failure() const override;
  /// The rank at which the failure began, whether or not its host is to blame.
  [[nodiscard]] std::optional<int> failed_rank() const;

 private:
  void handle(const event::HostFailed& failed);
  void handle(const event::HostPreempted& preempted);
  void handle(const event::Reported& reported);
  void handle(const event::Exited& exited);
  void handle(const event::Stopping&) { stopping_ = true; }
  void handle(const auto&) {}

  /// Returns false if no process was running on the host.
  bool lose_host(const std::string& name, const std::string& reason);
  void decide(TimePoint now);
  bool awaits_same_error();

  Layout layout_;
  std::vector<SpawnTask> tasks_;
  FirstCause cause_;
  std::set<std::string> failed_hosts_;
  Actions actions_;
  std::string doubted_host_;
  bool stopping_ = false;
  std::optional<TimePoint> failed_at_;
  bool wait_announced_ = false;
  std::optional<TimePoint> deadline_;
};

}  // namespace hvdrun::launcher
