#pragma once

#include <string>
#include <vector>

#include "launcher/protocol/host_report.h"
#include "launcher/spec/job_spec.h"

namespace hvdrun::launcher {

/// Decides whether hosts have the scripts that the job's command names. The launcher's own files
/// set the standard; where it lacks one, the hosts are compared with each other.
class ScriptCheck {
 public:
  struct Host {
    std::string name;
    const protocol::HostReport* report = nullptr;
  };

  /// Reads the launcher's scripts.
  explicit ScriptCheck(const JobSpec& spec);

  [[nodiscard]] const std::vector<std::string>& scripts() const { return scripts_; }

  /// Why the job cannot run on these hosts, and what to do; empty if it can. Unless ranks are
  /// running, what the launcher has by now is as good as what it had at first.
  [[nodiscard]] std::string refusal(const std::vector<Host>& hosts) const;
  /// Hosts that come later must be like these, some of which have run the job. A script that has
  /// changed on all of them, as in a shared folder, counts in its new form.
  void follow(const std::vector<Host>& hosts);
  /// While it is set, only the version that follow() has seen will do.
  void set_ranks_running(bool running) { ranks_running_ = running; }

  /// For a host that cannot run the program: what to do if that is one of the launcher's scripts.
  [[nodiscard]] std::string advice_for_program(const Host& host) const;

 private:
  [[nodiscard]] std::vector<std::string> read_own() const;
  [[nodiscard]] std::string advice(const std::string& script, const Host& host) const;

  const JobSpec& spec_;
  std::vector<std::string> scripts_;
  std::vector<std::string> expected_;  ///< Fingerprints, each empty if there is no standard yet.
  bool ranks_running_ = false;
};

}  // namespace hvdrun::launcher
