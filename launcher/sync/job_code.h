#pragma once

#include <optional>
#include <string>

#include "launcher/protocol/messages.h"
#include "launcher/spec/job_spec.h"
#include "launcher/sync/folder_snapshot.h"
#include "launcher/sync/outputs.h"
#include "launcher/sync/script_check.h"

namespace hvdrun::launcher {

/// Ensures that all hosts run the same code, in every attempt at a job. It compares the scripts
/// that the command names, and under --sync holds the snapshot that hosts get. It must outlive each
/// HostPool of the job. Use it from the loop's thread.
class JobCode {
 public:
  /// Sets `spec.code` to this object.
  JobCode(JobSpec& spec, sync::Announce announce);
  JobCode(const JobCode&) = delete;
  JobCode& operator=(const JobCode&) = delete;

  /// Call when no agent is running, just before the first one starts. The first call reads the
  /// folder for --sync, and throws InputError if the folder cannot be sent.
  void prepare();
  void add_to(protocol::Setup& setup) const;

  ScriptCheck& scripts() { return scripts_; }
  [[nodiscard]] bool syncs() const { return snapshot_.has_value(); }
  /// Returns a code file that has been edited since --sync read the folder, or an empty string.
  /// After such an edit, hosts that share the folder would run different code from hosts with a
  /// copy.
  [[nodiscard]] std::string edited_code() const;
  /// From now on, a host that shares the folder gets a copy too.
  void copy_to_all() { copies_to_all_ = true; }

  /// Whether any agent has yet to report what its ranks wrote, or to send those files back.
  [[nodiscard]] bool awaits_hosts() const { return outputs_ && outputs_->awaits_hosts(); }
  /// Call after the agents have ended. Tells the user where the ranks' files are, and completes
  /// --sync-back. Returns an error message, or an empty string on success.
  std::string finish();

 private:
  friend class HostSync;

  const JobSpec& spec_;
  sync::Announce announce_;
  ScriptCheck scripts_;

  // For --sync.
  std::optional<sync::FolderSnapshot> snapshot_;
  sync::Offer offer_;  ///< HostSync fills in `proof` for each host.
  sync::SendProgress progress_;
  std::optional<sync::Outputs> outputs_;
  bool has_run_in_folder_ = false;
  bool has_run_in_copy_ = false;
  bool copies_to_all_ = false;
};

}  // namespace hvdrun::launcher
