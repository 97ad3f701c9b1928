#pragma once

#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "cli/options/command.h"
#include "cli/options/options.h"
#include "cli/options/request.h"

namespace hvdrun::cli {

/// What the user asked for. A flag wins over the config file, which wins over the environment.
class CommandLine {
 public:
  /// Throws InputError.
  CommandLine(std::span<const std::string> words, launcher::Environment environment);
  CommandLine(const CommandLine&) = delete;  // The flags refer to `options_`.

  [[nodiscard]] const Options& options() const { return options_; }
  /// The command whose help applies: a subcommand that runs no job, or else the program.
  [[nodiscard]] const Command& command() const { return *command_; }
  /// make_request(), with warnings about the config file and about flags that have no effect.
  [[nodiscard]] Request request() const;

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
