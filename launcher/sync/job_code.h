#pragma once

#include <optional>
#include <string>

#include "launcher/protocol/messages.h"
#include "launcher/spec/job_spec.h"
#include "launcher/sync/outputs.h"
#include "launcher/sync/script_check.h"
#include "launcher/sync/snapshot.h"

namespace hvdrun::launcher {

/// Sees to it that all hosts run the same code, in every attempt at a job: it compares the scripts
/// that the command names, and under --sync holds the version that hosts get. It must outlive each
/// HostPool of the job. Use it from the loop's thread.
class JobCode {
 public:
  /// Enters itself in `spec`.
  JobCode(JobSpec& spec, sync::Announce announce);
  JobCode(const JobCode&) = delete;
  JobCode& operator=(const JobCode&) = delete;

  /// Call it when no agent runs and the first is about to start. The first call reads the folder
  /// for --sync, and throws InputError if that cannot be sent.
  void prepare();
  void add_to(protocol::Setup& setup) const;

  ScriptCheck& scripts() { return scripts_; }
  [[nodiscard]] bool syncs() const { return snapshot_.has_value(); }
  /// A file of the job's code that has been edited since --sync read the folder; empty if none.
  /// Hosts that share the folder would then run other code than those that have a copy.
  [[nodiscard]] std::string edited_code() const;
  /// From now on, a host that shares the folder gets a copy too.
  void copy_to_all() { copies_to_all_ = true; }

  /// Some agent has yet to say what its ranks wrote, or to send it back.
  [[nodiscard]] bool awaits_hosts() const { return outputs_ && outputs_->awaits_hosts(); }
  /// Once the agents have ended: says where ranks' files are, and completes --sync-back. Returns
  /// why that has failed, or nothing.
  std::string finish();

 private:
  friend class HostSync;

  const JobSpec& spec_;
  sync::Announce announce_;
  ScriptCheck scripts_;

  // For --sync.
  std::optional<sync::Snapshot> snapshot_;
  sync::Offer offer_;  ///< Without a proof.
  sync::SendProgress progress_;
  std::optional<sync::Outputs> outputs_;
  bool has_run_in_folder_ = false;
  bool has_run_in_copy_ = false;
  bool copies_to_all_ = false;
};

}  // namespace hvdrun::launcher
