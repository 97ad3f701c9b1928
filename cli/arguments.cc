#include "cli/arguments.h"

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "cli/values.h"

namespace hvdrun::cli {
namespace {

constexpr size_t kNone = std::string_view::npos;

struct Match {
  const Flag* flag;
  std::string_view spelling;
  /// A value in the same word.
  std::optional<std::string_view> attached;
};

std::optional<Match> exact_match(std::string_view word) {
  const size_t equals = word.find('=');
  for (const Flag& flag : all_flags()) {
    for (const std::string_view spelling : split(flag.spellings)) {
      if (spelling != word.substr(0, equals)) continue;
      if (equals == kNone) return Match{&flag, spelling};
      return Match{&flag, spelling, word.substr(equals + 1)};
    }
  }
  return std::nullopt;
}

/// The flags that `word` abbreviates, or starts with as in "-p22".
std::vector<Match> loose_matches(std::string_view word, Origin origin) {
  const size_t equals = word.find('=');
  std::vector<Match> matches;
  for (const Flag& flag : all_flags()) {
    if (flag.origin != origin || (origin == Origin::kNew && flag.group == Group::kHidden)) continue;
    for (const std::string_view spelling : split(flag.spellings)) {
      if (!matches.empty() && matches.back().flag == &flag) break;
      if (spelling == word.substr(0, 2)) {
        matches.push_back({&flag, spelling, word.substr(2)});
      } else if (spelling.starts_with(word.substr(0, equals))) {
        matches.push_back({&flag, spelling});
        if (equals != kNone) matches.back().attached = word.substr(equals + 1);
      }
    }
  }
  return matches;
}

[[noreturn]] void unknown_flag(std::string_view word) {
  const std::string_view typed = word.substr(0, word.find('='));
  std::vector<std::string> spellings;
  for (const Flag& flag : all_flags()) {
    for (const std::string_view spelling : split(flag.spellings)) spellings.emplace_back(spelling);
  }
  std::string dashed(typed);
  std::replace(dashed.begin(), dashed.end(), '_', '-');
  std::optional<std::string> meant = closest(dashed, spellings);
  if (typed.starts_with("-np") && is_digits(typed.substr(3))) {
    meant = sformat("-np {}", typed.substr(3));
  }
  throw InputError(sformat("unknown flag {}\n  {}", in_quotes(typed),
                           meant
                               ? sformat("Did you mean {}?", *meant)
                               : "See hvdrun --help. The program's own flags go after its name."));
}

Match match(std::string_view word) {
  if (const auto exact = exact_match(word)) return *exact;
  std::vector<Match> matches = loose_matches(word, Origin::kHorovod);
  if (matches.empty()) matches = loose_matches(word, Origin::kNew);
  if (matches.empty()) unknown_flag(word);
  if (matches.size() == 1) return matches[0];
  std::vector<std::string> spellings;
  spellings.reserve(matches.size());
  for (const Match& candidate : matches) spellings.emplace_back(candidate.spelling);
  throw InputError(sformat("{} is ambiguous\n  It could be {}.",
                           in_quotes(word.substr(0, word.find('='))), in_words(spellings, "or")));
}

bool can_be_value(std::string_view word) {
  return !word.starts_with('-') || word.find(' ') != kNone ||
         word.find_first_not_of("0123456789.", 1) == kNone;
}

}  // namespace

Arguments::Arguments(std::span<const std::string> words) {
  auto next = words.begin();
  while (next != words.end() && next->size() > 1 && next->starts_with('-')) {
    const std::string& word = *next++;
    if (word == "--") break;
    const auto [flag, spelling, attached] = match(word);
    check_choice(*flag);
    std::vector<std::string>& values = given_[flag->name()];
    const size_t complete = values.size() + split(flag->values).size();
    if (attached && flag->values.empty()) {
      if (spelling.size() == 2 && !attached->empty() && word[2] != '=') unknown_flag(word);
      throw InputError(sformat("{} takes no value", spelling));
    }
    if (attached) values.emplace_back(*attached);
    while (values.size() < complete) {
      if (next == words.end()) throw InputError(sformat("{} needs {}", spelling, flag->values));
      if (!can_be_value(*next)) {
        throw InputError(sformat("{0} needs {1}\n  If {2} is meant as that, write {0}={2}.",
                                 spelling, flag->values, in_quotes(*next)));
      }
      values.push_back(*next++);
    }
    if (flag->name() == "--help" || flag->name() == "--version") return;
  }
  command_.assign(next, words.end());
}

void Arguments::check_choice(const Flag& flag) const {
  if (flag.choice.empty()) return;
  for (const Flag& other : all_flags()) {
    if (&other != &flag && other.choice == flag.choice && given_.contains(other.name())) {
      throw InputError(
          sformat("{} and {} exclude each other\n  Keep one of them.", other.name(), flag.name()));
    }
  }
}

bool Arguments::has(std::string_view name) const {
  const auto is_named = [&](const Flag& flag) { return flag.name() == name; };
  HVDRUN_CHECK(std::any_of(all_flags().begin(), all_flags().end(), is_named));
  return given_.contains(name);
}

std::optional<std::string> Arguments::value(std::string_view name) const {
  if (!has(name)) return std::nullopt;
  return given_.at(name).back();
}

std::vector<std::string> Arguments::values(std::string_view name) const {
  return has(name) ? given_.at(name) : std::vector<std::string>();
}

}  // namespace hvdrun::cli
