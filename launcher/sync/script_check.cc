#include "launcher/sync/script_check.h"

#include <algorithm>
#include <filesystem>

#include "base/format.h"
#include "base/text.h"
#include "launcher/protocol/account.h"
#include "launcher/protocol/sync/fingerprint.h"
#include "launcher/spec/agent_setup.h"
#include "launcher/spec/command_needs.h"
#include "launcher/spec/sync_options.h"
#include "launcher/sync/python_imports.h"

namespace hvdrun::launcher {
namespace {

using Hosts = std::vector<ScriptCheck::Host>;

constexpr size_t kHostsShown = 16;

std::string short_host_list(const Hosts& hosts) {
  std::vector<std::string> names;
  names.reserve(hosts.size());
  for (const auto& host : hosts) names.push_back(host.name);
  return short_list(names, kHostsShown);
}

std::string fingerprint_on(const ScriptCheck::Host& host, size_t script) {
  return script < host.report->scripts.size() ? host.report->scripts[script] : "";
}

/// The fingerprint that most hosts have; the first wins a tie. Empty if no host has the script.
std::string most_common(const Hosts& hosts, size_t script) {
  std::map<std::string, int> counts;
  for (const auto& host : hosts) ++counts[fingerprint_on(host, script)];
  counts[""] = 0;
  std::string best;
  for (const auto& host : hosts) {
    const std::string own = fingerprint_on(host, script);
    if (counts[own] > counts[best]) best = own;
  }
  return best;
}

}  // namespace

ScriptCheck::ScriptCheck(const JobSpec& spec) : spec_(spec) {
  if (spec.checks_scripts && may_use_other_hosts(spec)) scripts_ = scripts_of(spec);
  named_count_ = scripts_.size();
  for (std::string& file : imported_files(scripts_, python_path_of(spec), own_directory())) {
    scripts_.push_back(spec.sync.enabled ? path_in_copy(file) : std::move(file));
  }
  expected_ = read_own();
}

/// With --sync, ranks import a file of the synced folder from their copy, even if PYTHONPATH names
/// the folder by its absolute path.
std::string ScriptCheck::path_in_copy(const std::string& file) const {
  const auto path = path_in_synced_folder(spec_, file, own_directory());
  const auto start = path_in_synced_folder(spec_, ".", own_directory());
  return path && start ? std::filesystem::path(*path).lexically_relative(*start).string() : file;
}

std::string ScriptCheck::own_directory() const {
  std::string directory = job_directory(spec_);
  if (directory.starts_with('~')) {
    const auto home = spec_.inherited_environment.find("HOME");
    directory.replace(
        0, 1,
        home != spec_.inherited_environment.end() ? home->second : transport::local_account().home);
  }
  return directory;
}

std::vector<std::string> ScriptCheck::read_own() const {
  if (scripts_.empty() || !(expects_launchers_files(spec_) || spec_.sync.enabled)) {
    return std::vector<std::string>(scripts_.size());
  }
  return sync::fingerprints(scripts_, own_directory());
}

std::string ScriptCheck::refusal(const Hosts& hosts) const {
  if (hosts.empty()) return "";
  std::vector<std::string> own;
  for (size_t script = 0; script < scripts_.size(); ++script) {
    std::string standard = expected_[script];
    if (standard.empty()) standard = most_common(hosts, script);
    const auto has_standard = [&](const Host& host) {
      return fingerprint_on(host, script) == standard;
    };
    if (standard.empty() && runs_directly(program_words(spec_), scripts_[script])) {
      return sformat(
          "{} is missing on {}\n  Check its name, and the folder that the job starts in.",
          scripts_[script], short_host_list(hosts));
    }
    // A host may lack an imported file: it may not need it, and Python says so if it does.
    const auto is_fine = [&](const Host& host) {
      return has_standard(host) || (script >= named_count_ && fingerprint_on(host, script).empty());
    };
    if (standard.empty() || std::ranges::all_of(hosts, is_fine)) continue;
    if (own.empty()) own = read_own();
    if (!ranks_running_ && !own[script].empty() && std::ranges::none_of(hosts, has_standard)) {
      standard = own[script];
    }
    std::vector<std::string> missing;
    std::vector<std::string> different;
    for (const Host& host : hosts) {
      if (is_fine(host)) continue;
      (fingerprint_on(host, script).empty() ? missing : different).push_back(host.name);
    }
    if (missing.empty() && different.empty()) continue;

    const auto model = std::ranges::find_if(hosts, has_standard);
    const std::string theirs = own[script] == standard ? "the launcher's"
                               : model != hosts.end()  ? "that on " + model->name
                                                       : "the one that the job started with";
    std::vector<std::string> faults;
    if (!missing.empty()) faults.push_back("is missing on " + short_list(missing, kHostsShown));
    if (!different.empty()) {
      faults.push_back(
          sformat("differs from {} on {}", theirs, short_list(different, kHostsShown)));
      if (theirs.starts_with("that")) {
        faults.back() =
            sformat("on {} differs from {}", short_list(different, kHostsShown), theirs);
      }
    }
    return sformat("{} {}\n  {}\n  If the hosts are meant to differ, give --no-script-check.",
                   scripts_[script], join(faults, ", and "),
                   advice(scripts_[script], *std::ranges::find_if_not(hosts, is_fine)));
  }
  return "";
}

std::string ScriptCheck::advice(const std::string& script, const Host& host) const {
  if (!spec_.sync.enabled) {
    return "--sync sends the current folder to each host, and runs the job in that copy.";
  }
  if (!path_in_synced_folder(spec_, script, job_directory(spec_))) {
    return "--sync sends only the current folder, so start in one that holds the script.";
  }
  return host.report->sync_copy.empty()
             ? "It was changed after --sync had read the folder."
             : "--sync left it out because of an ignore file. A line with ! in .hvdrunignore "
               "includes it.";
}

std::string ScriptCheck::advice_for_program(const Host& host) const {
  const bool is_lacking = !scripts_.empty() && scripts_[0] == program_words(spec_)[0] &&
                          !scripts_[0].starts_with('/') && !expected_[0].empty() &&
                          fingerprint_on(host, 0) != expected_[0];
  return is_lacking ? advice(scripts_[0], host) : "";
}

void ScriptCheck::follow(const Hosts& hosts) {
  for (size_t script = 0; script < scripts_.size(); ++script) {
    const bool is_still_there = std::ranges::any_of(
        hosts, [&](const Host& host) { return fingerprint_on(host, script) == expected_[script]; });
    if (hosts.empty() || (is_still_there && !expected_[script].empty())) continue;
    const std::string theirs = most_common(hosts, script);
    if (script < named_count_ || !theirs.empty()) expected_[script] = theirs;
  }
}

}  // namespace hvdrun::launcher
