#pragma once

#include <string>
#include <vector>

#include "launcher/protocol/host_report.h"
#include "launcher/spec/job_spec.h"

namespace hvdrun::launcher {

/// Checks that all hosts have the same version of the scripts that the job's command names, and of
/// the project's files that they import. The launcher's own files are the reference. If the
/// launcher lacks a script, the hosts are compared with each other.
class ScriptCheck {
 public:
  struct Host {
    std::string name;
    const protocol::HostReport* report = nullptr;
  };

  /// Reads the launcher's scripts.
  explicit ScriptCheck(const JobSpec& spec);

  [[nodiscard]] const std::vector<std::string>& scripts() const { return scripts_; }

  /// Returns why the job cannot run on these hosts and what to do, or an empty string if it can
  /// run. Unless ranks are running, the hosts may all have the launcher's current version of a
  /// script instead of the expected version.
  [[nodiscard]] std::string refusal(const std::vector<Host>& hosts) const;
  /// Makes `hosts`, some of which have run the job, the reference for hosts that come later. If a
  /// script has changed on all of `hosts`, as in a shared folder, its new version is expected.
  void follow(const std::vector<Host>& hosts);
  /// While `running` is true, refusal() accepts only the expected version. See follow().
  void set_ranks_running(bool running) { ranks_running_ = running; }

  /// Returns advice for a host that cannot run the program because the program is a script that the
  /// host lacks or has in another version. Empty otherwise.
  [[nodiscard]] std::string advice_for_program(const Host& host) const;

 private:
  [[nodiscard]] std::string path_in_copy(const std::string& file) const;
  [[nodiscard]] std::string own_directory() const;
  [[nodiscard]] std::vector<std::string> read_own() const;
  [[nodiscard]] std::string advice(const std::string& script, const Host& host) const;

  const JobSpec& spec_;
  std::vector<std::string> scripts_;  ///< Those that the command names, and then their imports.
  size_t named_count_ = 0;
  std::vector<std::string> expected_;  ///< Each script's fingerprint; empty if not yet known.
  bool ranks_running_ = false;
};

}  // namespace hvdrun::launcher
