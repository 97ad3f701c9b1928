#include "launcher/spec/agent_setup.h"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <climits>

#include "discovery/schedulers/allocation.h"
#include "launcher/spec/command_needs.h"
#include "launcher/spec/grace.h"
#include "launcher/spec/outer_job.h"
#include "launcher/spec/own_container.h"

namespace hvdrun::launcher {
namespace {

// Read before main(), since the launcher raises its own limit on open files as hosts are added.
const protocol::Limits kInheritedLimits = protocol::own_limits();

bool is_assignment(const std::string& word) {
  const auto name_end =
      std::ranges::find_if(word, [](unsigned char c) { return !std::isalnum(c) && c != '_'; });
  return name_end != word.begin() && name_end != word.end() && *name_end == '=' &&
         !std::isdigit(static_cast<unsigned char>(word[0]));
}

/// Prefers $PWD to the resolved path, since a symbolic link's target may differ between hosts.
std::string launcher_directory(const Environment& environment) {
  struct stat named{};
  struct stat real{};
  const auto pwd = environment.find("PWD");
  if (pwd != environment.end() && pwd->second.starts_with('/') &&
      ::stat(pwd->second.c_str(), &named) == 0 && ::stat(".", &real) == 0 &&
      named.st_dev == real.st_dev && named.st_ino == real.st_ino) {
    return pwd->second;
  }
  char path[PATH_MAX];
  if (::getcwd(path, sizeof path)) return path;
  throw InputError("the current folder no longer exists\n  Change to another, or give --cwd.");
}

std::string user_name() {
  static const std::string name = [] {
    char buffer[16384];
    passwd entry{};
    passwd* found = nullptr;
    ::getpwuid_r(::geteuid(), &entry, buffer, sizeof buffer, &found);
    return std::string(found ? found->pw_name : "");
  }();
  return name;
}

protocol::EnvironmentLayers environment_layers(const JobSpec& spec, bool local) {
  protocol::EnvironmentLayers layers{.forwarded = spec.inherited_environment,
                                     .requested = requested_variables(spec),
                                     .outer_defaults = outer_defaults(spec.inherited_environment)};
  for (const auto& [name, value] : layers.outer_defaults) layers.forwarded.erase(name);
  if (local) return layers;
  layers.user = user_name();
  std::erase_if(layers.forwarded,
                [](const auto& entry) { return protocol::describes_machine(entry.first); });
  if (discovery::is_mpijob_launcher(spec.inherited_environment)) {
    layers.launcher_container = take_container_variables(layers.forwarded);
  }
  return layers;
}

std::map<std::string, std::string> programs_to_match(const JobSpec& spec) {
  const auto path = spec.inherited_environment.find("PATH");
  // A PATH that was given for the ranks describes their hosts, and not the launcher's.
  if (!expects_launchers_files(spec) || path == spec.inherited_environment.end() ||
      requested_variables(spec).contains("PATH")) {
    return {};
  }
  return environment_programs(program_words(spec), path->second, job_directory(spec));
}

}  // namespace

std::vector<std::string> program_words(const JobSpec& spec) {
  return {std::ranges::find_if_not(spec.command, is_assignment), spec.command.end()};
}

Environment requested_variables(const JobSpec& spec) {
  Environment variables = spec.environment;
  for (const std::string& word : spec.command) {
    if (!is_assignment(word)) break;
    const size_t equals = word.find('=');
    variables[word.substr(0, equals)] = word.substr(equals + 1);
  }
  return variables;
}

std::string job_directory(const JobSpec& spec) {
  const std::string& given = spec.working_directory;
  if (given.starts_with('/') || given == "~" || given.starts_with("~/")) return given;
  const std::string own = launcher_directory(spec.inherited_environment);
  return given.empty() ? own : own + "/" + given;
}

bool expects_launchers_files(const JobSpec& spec) {
  const bool is_bench = !spec.command.empty() && ("/" + spec.command[0]).ends_with("/hvdrun-bench");
  return !is_bench && !discovery::is_mpijob_launcher(spec.inherited_environment);
}

protocol::Setup agent_setup(const JobSpec& spec, bool local) {
  const std::vector<std::string> words = program_words(spec);
  protocol::Setup setup{.program = words.empty() ? "" : words[0],
                        .environment = environment_layers(spec, local),
                        .directory = job_directory(spec),
                        .ports = spec.network.ports,
                        .grace_seconds = to_seconds(grace_of(spec).after_signal),
                        .probe_seconds = to_seconds(spec.start_timeout),
                        .elastic = spec.elastic.has_value(),
                        .batch_job = !batch_scheduler_of(spec).empty()};
  // The next attempt must not overlap with a disconnected host's ranks, so it waits for them.
  const bool may_restart = spec.restarts.limit > 0 || spec.restarts.discovery;
  if (may_restart && !spec.elastic && (!local || spec.join)) {
    setup.grace_seconds = to_seconds(grace_of(spec).after_failure);
  }
  if (local) return setup;
  setup.silence_seconds = to_seconds(spec.host_timeout);
  setup.environment_programs = programs_to_match(spec);
  setup.limits = kInheritedLimits;
  if (setup.environment.launcher_container) {
    setup.launcher_id = container_id();
    setup.limits->soft.clear();  // Each pod has the limits that it was given.
  }
  return setup;
}

}  // namespace hvdrun::launcher
