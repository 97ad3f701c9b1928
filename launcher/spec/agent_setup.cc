#include "launcher/spec/agent_setup.h"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <climits>

#include "discovery/schedulers/allocation.h"
#include "launcher/spec/grace.h"
#include "launcher/spec/own_container.h"

namespace hvdrun::launcher {
namespace {

bool is_assignment(const std::string& word) {
  const auto name_end =
      std::ranges::find_if(word, [](unsigned char c) { return !std::isalnum(c) && c != '_'; });
  return name_end != word.begin() && name_end != word.end() && *name_end == '=' &&
         !std::isdigit(static_cast<unsigned char>(word[0]));
}

/// By the name that the user knows, if possible: what a link leads to may differ between hosts.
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

std::string job_directory(const JobSpec& spec) {
  if (spec.working_directory.starts_with('/')) return spec.working_directory;
  const std::string own = launcher_directory(spec.inherited_environment);
  return spec.working_directory.empty() ? own : own + "/" + spec.working_directory;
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

protocol::EnvironmentLayers layers_for_other_hosts(const JobSpec& spec) {
  protocol::EnvironmentLayers layers{.forwarded = spec.inherited_environment, .user = user_name()};
  std::erase_if(layers.forwarded,
                [](const auto& entry) { return protocol::describes_machine(entry.first); });
  if (discovery::is_mpijob_launcher(spec.inherited_environment)) {
    layers.launcher_container = take_container_variables(layers.forwarded);
  }
  return layers;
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

protocol::Setup agent_setup(const JobSpec& spec, bool local) {
  const std::vector<std::string> words = program_words(spec);
  protocol::Setup setup{.program = words.empty() ? "" : words[0],
                        .directory = job_directory(spec),
                        .ports = spec.network.ports,
                        .grace_seconds = to_seconds(grace_of(spec).after_signal),
                        .probe_seconds = to_seconds(spec.start_timeout),
                        .elastic = spec.elastic.has_value(),
                        .batch_job = !batch_scheduler_of(spec).empty()};
  if (local) {
    setup.environment.forwarded = spec.inherited_environment;
  } else {
    setup.environment = layers_for_other_hosts(spec);
    if (setup.environment.launcher_container) setup.launcher_id = container_id();
    setup.silence_seconds = to_seconds(spec.host_timeout);
  }
  setup.environment.requested = requested_variables(spec);
  return setup;
}

}  // namespace hvdrun::launcher
