#include "cli/options/command_line.h"

#include <algorithm>
#include <map>

#include "cli/options/batch_job.h"
#include "cli/options/config_file.h"
#include "cli/options/flags.h"
#include "cli/options/spellings.h"
#include "discovery/schedulers/slurm_task.h"

namespace hvdrun::cli {

CommandLine::CommandLine(std::span<const std::string> words, launcher::Environment environment)
    : options_{.job = {.inherited_environment = std::move(environment)}},
      root_(declare_command(options_)) {
  const NormalisedLine line = normalise(words, *root_);
  command_ = line.command->description().describes_job ? root_.get() : line.command;
  flags_ = line.command->flags();
  options_.job.command = line.program;
  root_->parse(line.words);
  if (words.empty() || options_.help || options_.version) return;
  options_.job.torchrun.is_torchrun_command = std::ranges::any_of(
      flags_, [](const Flag* flag) { return flag->origin == Origin::kTorchrun && flag->given(); });
  read_variables();
  if (options_.config_file) {
    read_config_file();
    root_->parse(line.words);  // The flags overwrite what the file has set.
  }
  // This comes last, so that `--env NAME` can still ask for any of them.
  drop_stray_variables(options_.job.inherited_environment);
}

void CommandLine::read_variables() {
  const launcher::Environment& environment = options_.job.inherited_environment;
  const bool inside_a_rank = discovery::inside_a_rank(environment);
  for (const Flag* flag : flags_) {
    if (flag->extras.variable.empty() || flag->given()) continue;
    // A rank of torchrun inherits the variables that were meant for torchrun.
    if (inside_a_rank && flag->extras.variable.starts_with("PET_")) continue;
    const auto found = environment.find(flag->extras.variable);
    if (found == environment.end() || found->second.empty()) continue;
    flag->binding.assign({{Value{found->second, found->first}}});
  }
}

void CommandLine::read_config_file() {
  ConfigKeys keys;
  for (const Flag* flag : flags_) {
    const FlagExtras& extras = flag->extras;
    if (extras.config_key.empty()) continue;
    keys[extras.config_key] = [this, flag, &extras](const Value& value) {
      (extras.config_binding.assign ? extras.config_binding : flag->binding).assign({&value, 1});
      given_keys_.insert(extras.config_key);
    };
  }
  config_warnings_ = apply_config_file(*options_.config_file, keys);
}

JobRequest CommandLine::request() const {
  JobRequest request = make_job_request(options_);
  request.warnings.insert(request.warnings.end(), config_warnings_.begin(), config_warnings_.end());
  std::map<std::string, std::vector<std::string>> idle_by_reason;
  for (const Flag* flag : flags_) {
    const FlagExtras& extras = flag->extras;
    const bool is_set = flag->given() || given_keys_.contains(extras.config_key);
    if (!is_set || !extras.is_idle || !extras.is_idle(request.job)) continue;
    idle_by_reason[extras.idle_reason].push_back(flag->given() ? flag->name() : extras.config_key);
  }
  for (const auto& [reason, names] : idle_by_reason) {
    request.warnings.push_back(sformat("{} {} no effect{}", in_words(names, "and"),
                                       names.size() == 1 ? "has" : "have", reason));
  }
  return request;
}

}  // namespace hvdrun::cli
