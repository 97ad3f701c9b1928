// Writes the man page or a shell's completions from the declared flags, when hvdrun is built.
//
//     hvdrun_reference man|bash|zsh|fish FILE

#include <fstream>
#include <map>

#include "base/format.h"
#include "base/text.h"
#include "cli/options/flags.h"
#include "cli/render/help.h"

namespace hvdrun::cli {
namespace {

/// Prints the ids and names of the user's recent jobs, in each of the shells.
constexpr char kListJobs[] =
    R"(hvdrun status --recent 2>/dev/null | awk 'length($1) == 16 { print $1; if ($2 != "-") print $2 }')";

std::vector<const Flag*> shown_flags(const Command& command) {
  std::vector<const Flag*> flags = command.flags();
  std::erase_if(flags, [](const Flag* flag) { return flag->heading().empty(); });
  return flags;
}

std::string subcommand_names(const Command& root, std::string_view separator = " ") {
  std::vector<std::string> names;
  for (const Command& command : root.subcommands()) names.push_back(command.description().name);
  return join(names, separator);
}

/// The subcommands that take flags of their own in place of the job's.
std::vector<const Command*> with_own_flags(const Command& root) {
  std::vector<const Command*> commands;
  for (const Command& command : root.subcommands()) {
    if (!command.description().describes_job) commands.push_back(&command);
  }
  return commands;
}

std::string escaped(std::string_view text, const std::map<char, std::string_view>& escapes) {
  std::string result;
  for (const char& c : text)
    result += escapes.contains(c) ? escapes.at(c) : std::string_view(&c, 1);
  return result;
}

std::string roff(std::string_view text) {
  return escaped(text, {{'\\', "\\e"},
                        {'-', "\\-"},
                        {'\'', "\\(aq"},
                        {'`', "\\(ga"},
                        {'~', "\\(ti"},
                        {'^', "\\(ha"}});
}

std::string man_options(const Command& command) {
  std::string text;
  for (const auto& [heading, flags] : flag_groups(command)) {
    text += sformat(".SS {}\n", roff(heading));
    for (const Flag* flag : flags) {
      text += sformat(".TP\n\\fB{}\\fR \\fI{}\\fR\n\\&{}\n", roff(join(flag->spellings, ", ")),
                      roff(flag->value_names()), roff(flag->help()));
    }
  }
  return text;
}

std::string man_page(const Command& root) {
  std::string page = ".TH HVDRUN 1 \"\" \"hvdrun " HVDRUN_VERSION
                     "\"\n.SH NAME\nhvdrun \\- start a distributed training job\n";
  page += sformat(".SH SYNOPSIS\n.nf\n{}.fi\n.SH OPTIONS\n", roff(usage_text(root)));
  page += man_options(root);
  for (const Command* command : with_own_flags(root)) page += man_options(*command);
  return page + ".SH NOTES\n" + roff(root.description().notes);
}

/// A branch of a shell's `case` for each set of flags, chosen by the first word.
std::string shell_cases(const Command& root, std::string (*branch)(const Command&)) {
  std::string cases;
  for (const Command* command : with_own_flags(root)) {
    cases += sformat("    {}) {} ;;\n", command->description().name, branch(*command));
  }
  return cases + sformat("    *) {} ;;\n", branch(root));
}

std::string bash_flags(const Command& command) {
  std::string all;
  std::string with_value;
  for (const Flag* flag : shown_flags(command)) {
    all += join(flag->spellings, " ") + ' ';
    if (!flag->value_names().empty()) with_value += join(flag->spellings, " ") + ' ';
  }
  return sformat("flags='{}' with_value=' {}' takes_job={}", all, with_value,
                 command.operand_count());
}

std::string bash_completion(const Command& root) {
  return sformat(R"sh(_hvdrun() {{
  local i word words current=${{COMP_WORDS[COMP_CWORD]}} before flags with_value takes_job
  read -ra words <<<"${{COMP_LINE:0:COMP_POINT}}"
  before=$((${{#words[@]}} - (${{#current}} > 0)))
  case ${{words[1]}} in
{}  esac
  COMPREPLY=()
  for ((i = 1; i < before; i++)); do
    word=${{words[i]}}
    if [[ $with_value == *" $word "* ]]; then
      ((++i < before)) || return 0
    elif [[ $word == -- || ($word != -* && ! $i$word =~ ^1({})$) ]]; then
      return 0
    fi
  done
  if [[ $current == -* ]]; then
    mapfile -t COMPREPLY < <(compgen -W "$flags" -- "$current")
  elif ((takes_job && before > 1)); then
    mapfile -t COMPREPLY < <(compgen -W "$({})" -- "$current")
  else
    ((before == 1)) && word="{}" || word=
    mapfile -t COMPREPLY < <(compgen -c -W "$word" -- "$current")
  fi
}}
complete -o default -F _hvdrun hvdrun
)sh",
                 shell_cases(root, bash_flags), subcommand_names(root, "|"), kListJobs,
                 subcommand_names(root));
}

std::string zsh_flags(const Command& command) {
  std::string list = "flags=(\n";
  for (const Flag* flag : shown_flags(command)) {
    const std::string help =
        escaped(flag->help(), {{'\'', "'\\''"}, {'[', "\\["}, {']', "\\]"}, {':', "\\:"}});
    std::string values;
    for (const std::string& name : split_copy(flag->value_names(), " ")) {
      values += sformat(":{}:_files", name);
    }
    for (const std::string& spelling : flag->spellings) {
      list += sformat("      '*{}[{}]{}'\n", spelling, help, values);
    }
  }
  return list + sformat("    ) takes_job={}", command.operand_count());
}

std::string zsh_completion(const Command& root) {
  return sformat(R"sh(#compdef hvdrun
local -a flags
local takes_job
case $words[2] in
{}esac
if ((takes_job && CURRENT > 2)); then
  local -a known=($({}))
  _arguments -S $flags '1:subcommand:' '2:job:compadd -a known'
  return
fi
_arguments -S $flags '(-)1:program:{{compadd {}; _command_names -e}}' '*:argument:_files'
)sh",
                 shell_cases(root, zsh_flags), kListJobs, subcommand_names(root));
}

std::string fish_flags(const Command& command, const std::string& condition) {
  std::string script;
  for (const Flag* flag : shown_flags(command)) {
    script += sformat("complete -c hvdrun -n '{}'", condition);
    for (const std::string& spelling : flag->spellings) {
      const bool is_long = spelling.starts_with("--");
      script += sformat(" -{} {}", is_long ? 'l' : 'o', spelling.substr(is_long ? 2 : 1));
    }
    script += sformat("{} -d '{}'\n", flag->value_names().empty() ? "" : " -r",
                      escaped(flag->help(), {{'\'', "\\'"}, {'\\', "\\\\"}}));
  }
  return script;
}

std::string fish_completion(const Command& root) {
  std::string script =
      sformat("complete -c hvdrun -n __fish_is_first_arg -a '{}'\n", subcommand_names(root));
  const std::string first_word_is = "contains -- (commandline -opc)[2] ";
  std::string names;
  for (const Command* command : with_own_flags(root)) {
    script += fish_flags(*command, first_word_is + command->description().name);
    names += command->description().name + ' ';
  }
  script += sformat("function __hvdrun_jobs\n  {}\nend\n", kListJobs);
  script += sformat("complete -c hvdrun -n '{}{}' -f -a '(__hvdrun_jobs)'\n", first_word_is, names);
  return script + fish_flags(root, "not " + first_word_is + names);
}

}  // namespace
}  // namespace hvdrun::cli

int main(int argc, char** argv) {
  using namespace hvdrun::cli;
  const std::map<std::string_view, std::string (*)(const Command&)> writers{
      {"man", man_page},
      {"bash", bash_completion},
      {"zsh", zsh_completion},
      {"fish", fish_completion}};
  if (argc != 3 || !writers.contains(argv[1])) return 2;
  Options options;
  const std::string text = writers.at(argv[1])(*declare_command(options));
  return std::ofstream(argv[2]) << text << std::flush ? 0 : 1;
}
