#pragma once

#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "cli/options/command.h"
#include "cli/options/job_request.h"
#include "cli/options/options.h"

namespace hvdrun::cli {

/// The parsed command line, config file and environment. A flag overrides the config file, which
/// overrides the environment.
class CommandLine {
 public:
  /// Throws InputError.
  CommandLine(std::span<const std::string> words, launcher::Environment environment);
  CommandLine(const CommandLine&) = delete;  // The flags refer to `options_`.

  [[nodiscard]] const Options& options() const { return options_; }
  /// The command whose help applies: the chosen subcommand if it takes no job flags, or else hvdrun
  /// itself.
  [[nodiscard]] const Command& command() const { return *command_; }
  /// Returns make_job_request()'s result, with added warnings about the config file and about flags
  /// that have no effect.
  [[nodiscard]] JobRequest request() const;

 private:
  void read_variables();
  void read_config_file();

  Options options_;
  std::unique_ptr<Command> root_;
  const Command* command_;
  std::vector<const Flag*> flags_;
  std::set<std::string> given_keys_;
  std::vector<std::string> config_warnings_;
};

}  // namespace hvdrun::cli
