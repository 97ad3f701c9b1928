#include "cli/options/spellings.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"

namespace hvdrun::cli {
namespace {

constexpr size_t kNone = std::string_view::npos;

struct Match {
  const Flag* flag;
  std::string spelling;
  /// A value given in the same word as the flag, as in "--ssh-port=22" or "-p22".
  std::optional<std::string> attached;
};

/// The flag's spellings, plus the spelling with underscores if torchrun has the flag.
std::vector<std::string> all_spellings(const Flag& flag) {
  std::vector<std::string> spellings = flag.spellings;
  if (flag.origin != Origin::kShared && flag.origin != Origin::kTorchrun) return spellings;
  std::string& name = spellings.emplace_back(flag.long_name());
  std::replace(name.begin() + 2, name.end(), '-', '_');
  return spellings;
}

/// The flags that `word` may mean. An exact spelling wins over abbreviations and "-p22", and among
/// those, the flag's Origin decides.
std::vector<Match> matches_of(const std::string& word, const Command& command) {
  const size_t equals = word.find('=');
  const std::string typed = word.substr(0, equals);
  const auto after_equals = equals == kNone ? std::nullopt : std::optional(word.substr(equals + 1));
  std::vector<Match> horovods;
  std::vector<Match> ours;
  std::vector<Match> last;
  for (const Flag* flag : command.flags()) {
    const bool comes_last = flag->origin == Origin::kTorchrun || flag->origin == Origin::kLater;
    std::vector<Match>& loose = flag->origin == Origin::kHorovod ? horovods
                                : comes_last                     ? last
                                                                 : ours;
    const bool is_internal = flag->origin == Origin::kNew && flag->extras.hidden;
    for (const std::string& spelling : all_spellings(*flag)) {
      if (spelling == typed) return {{flag, spelling, after_equals}};
      if (is_internal || (!loose.empty() && loose.back().flag == flag)) continue;
      if (spelling == word.substr(0, 2)) {
        loose.push_back({flag, spelling, word.substr(2)});
      } else if (spelling.starts_with(typed)) {
        loose.push_back({flag, spelling, after_equals});
      }
    }
  }
  if (!horovods.empty()) return horovods;
  return ours.empty() ? last : ours;
}

[[noreturn]] void unknown_flag(const std::string& word, const Command& command) {
  if (!command.description().describes_job) command.refuse(word);
  const std::string typed = word.substr(0, word.find('='));
  std::vector<std::string> spellings;
  for (const Flag* flag : command.flags()) {
    spellings.insert(spellings.end(), flag->spellings.begin(), flag->spellings.end());
  }
  std::string dashed = typed;
  std::ranges::replace(dashed, '_', '-');
  const bool lacks_space = typed.starts_with("-np") && is_digits(typed.substr(3));
  const auto meant = lacks_space ? "-np " + typed.substr(3) : closest(dashed, spellings);
  throw InputError(sformat("unknown flag {}\n  {}", in_quotes(typed),
                           meant
                               ? sformat("Did you mean {}?", *meant)
                               : "See hvdrun --help. The program's own flags go after its name."));
}

Match match(const std::string& word, const Command& command) {
  const std::vector<Match> matches = matches_of(word, command);
  if (matches.empty()) unknown_flag(word, command);
  if (matches.size() > 1) {
    std::vector<std::string> spellings(matches.size());
    std::ranges::transform(matches, spellings.begin(), &Match::spelling);
    throw InputError(sformat("{} is ambiguous\n  It could be {}.",
                             in_quotes(word.substr(0, word.find('='))), in_words(spellings, "or")));
  }
  const Match& only = matches[0];
  if (!only.attached || !only.flag->value_names().empty()) return only;
  if (only.spelling.size() == 2 && word[2] != '=') unknown_flag(word, command);
  throw InputError(sformat("{} takes no value", only.spelling));
}

/// Removes the flag's values from the front of `rest`, and marks them for CLI11.
std::vector<std::string> take_values(const Match& match, std::span<const std::string>& rest) {
  const std::string names = match.flag->value_names();
  std::vector<std::string> values;
  if (match.attached) values.push_back(kValueMark + *match.attached);
  for (; values.size() < split(names).size(); rest = rest.subspan(1)) {
    if (rest.empty()) throw InputError(sformat("{} needs {}", match.spelling, names));
    const std::string& word = rest[0];
    // As in argparse, a negative number or a word with a space is not taken for a flag.
    if (word.starts_with('-') && word.find(' ') == kNone &&
        word.find_first_not_of("0123456789.", 1) != kNone) {
      throw InputError(sformat("{0} needs {1}\n  If {2} is meant as that, write {0}={2}.",
                               match.spelling, names, in_quotes(word)));
    }
    values.push_back(kValueMark + word);
  }
  return values;
}

}  // namespace

NormalisedLine normalise(std::span<const std::string> words, const Command& root) {
  NormalisedLine line{&root};
  for (const Command& subcommand : root.subcommands()) {
    if (words.empty() || words[0] != subcommand.description().name) continue;
    line = {&subcommand, {words[0]}};
  }
  const Command& command = *line.command;
  const size_t first_flag = line.words.size();
  std::vector<std::string> operands;
  bool flags_ended = false;
  for (auto rest = words.subspan(first_flag); !rest.empty();) {
    const std::string& word = rest[0];
    rest = rest.subspan(1);
    if (flags_ended || word.size() < 2 || word[0] != '-') {
      operands.push_back(word);
      flags_ended = flags_ended || command.description().describes_job;
    } else if (word == "--") {
      flags_ended = true;
    } else {
      const Match found = match(word, command);
      if (found.flag->extras.stands_alone) line.words.resize(first_flag);
      line.words.push_back(found.flag->long_name());
      if (found.flag->extras.stands_alone) return line;
      std::ranges::move(take_values(found, rest), std::back_inserter(line.words));
    }
  }
  if (command.description().describes_job) {
    line.program = std::move(operands);
  } else if (operands.size() > command.operand_count()) {
    command.refuse(operands[command.operand_count()]);
  } else {
    for (const std::string& operand : operands) line.words.push_back(kValueMark + operand);
  }
  return line;
}

}  // namespace hvdrun::cli
