#include "cli/render/help.h"

#include "base/format.h"
#include "base/text.h"

namespace hvdrun::cli {
namespace {

constexpr size_t kWidth = 80;
constexpr size_t kHelpColumn = 28;

/// `line`, and then the words of `prose` in lines that start at `column`.
std::string wrapped(std::string line, std::string_view prose, size_t column) {
  std::string text;
  bool first = true;
  for (const std::string_view word : split(prose)) {
    const bool fits =
        first ? line.empty() || line.size() + 2 <= column : line.size() + 1 + word.size() <= kWidth;
    if (!fits) text += std::exchange(line, "") + '\n';
    line.resize(first || !fits ? column : line.size() + 1, ' ');
    line += word;
    first = false;
  }
  return text + line + '\n';
}

std::string sentence(const Command& command) {
  const Command::Description& about = command.description();
  return about.name.empty() ? about.summary : sformat("`hvdrun {}` {}", about.name, about.summary);
}

}  // namespace

std::string usage_text(const Command& command) {
  std::string forms = sformat("Usage: {}\n", command.usage());
  std::string prose = sentence(command);
  for (const Command& subcommand : command.subcommands()) {
    forms += sformat("       {}\n", subcommand.usage());
    prose += ' ' + sentence(subcommand);
  }
  const std::string& examples = command.description().examples;
  return forms + '\n' + wrapped("", prose, 0) + (examples.empty() ? "" : '\n' + examples);
}

std::vector<std::pair<std::string, std::vector<const Flag*>>> flag_groups(const Command& command) {
  std::vector<std::pair<std::string, std::vector<const Flag*>>> groups;
  for (const Flag* flag : command.flags()) {
    if (flag->heading().empty()) continue;
    if (groups.empty() || groups.back().first != flag->heading()) {
      groups.push_back({flag->heading(), {}});
    }
    groups.back().second.push_back(flag);
  }
  return groups;
}

std::string help_text(const Command& command) {
  std::string text = usage_text(command);
  for (const auto& [heading, flags] : flag_groups(command)) {
    text += sformat("\n{}:\n", heading);
    for (const Flag* flag : flags) {
      const std::string form = join(flag->spellings, ", ") + ' ' + flag->value_names();
      text += wrapped(sformat("  {}", trim(form)), flag->help(), kHelpColumn);
    }
  }
  const std::string& notes = command.description().notes;
  return notes.empty() ? text : text + '\n' + notes;
}

}  // namespace hvdrun::cli
