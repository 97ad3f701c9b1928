// Writes the man page or a shell's completions from the table of flags, when hvdrun is built.
//
//     hvdrun_reference man|bash|zsh|fish FILE

#include <fstream>
#include <map>

#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "cli/flags.h"
#include "cli/help.h"
#include "cli/values.h"

namespace hvdrun::cli {
namespace {

std::vector<Flag> shown_flags() {
  std::vector<Flag> flags = all_flags();
  std::erase_if(flags, [](const Flag& flag) { return flag.group == Group::kHidden; });
  return flags;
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

std::string man_page() {
  std::string page = ".TH HVDRUN 1 \"\" \"hvdrun " HVDRUN_VERSION
                     "\"\n.SH NAME\nhvdrun \\- start a distributed training job\n";
  page += sformat(".SH SYNOPSIS\n.nf\n{}.fi\n.SH OPTIONS\n", roff(usage_text()));
  for (const auto& [group, heading] : group_headings()) {
    page += sformat(".SS {}\n", roff(heading));
    for (const Flag& flag : all_flags()) {
      if (flag.group != group) continue;
      const auto spellings = split(flag.spellings);
      page += sformat(".TP\n\\fB{}\\fR \\fI{}\\fR\n\\&{}\n",
                      roff(join({spellings.begin(), spellings.end()}, ", ")), roff(flag.values),
                      roff(flag.help));
    }
  }
  return page + ".SH NOTES\n" + roff(closing_notes());
}

std::string bash_completion() {
  std::string all;
  std::string with_value;
  for (const Flag& flag : shown_flags()) {
    all += sformat("{} ", flag.spellings);
    if (!flag.values.empty()) with_value += sformat("{} ", flag.spellings);
  }
  return sformat(R"sh(_hvdrun() {{
  local i word words current=${{COMP_WORDS[COMP_CWORD]}} before
  read -ra words <<<"${{COMP_LINE:0:COMP_POINT}}"
  before=$((${{#words[@]}} - (${{#current}} > 0)))
  COMPREPLY=()
  for ((i = 1; i < before; i++)); do
    word=${{words[i]}}
    if [[ " {}" == *" $word "* ]]; then
      ((++i < before)) || return 0
    elif [[ $word == -- || ($word != -* && ! $i$word =~ ^1(check|bench|status)$) ]]; then
      return 0
    fi
  done
  if [[ $current == -* ]]; then
    mapfile -t COMPREPLY < <(compgen -W "{}" -- "$current")
  else
    ((before == 1)) && word="check bench status" || word=
    mapfile -t COMPREPLY < <(compgen -c -W "$word" -- "$current")
  fi
}}
complete -o default -F _hvdrun hvdrun
)sh",
                 with_value, all);
}

std::string zsh_completion() {
  std::string script = "#compdef hvdrun\n_arguments -S \\\n";
  for (const Flag& flag : shown_flags()) {
    const std::string help =
        escaped(flag.help, {{'\'', "'\\''"}, {'[', "\\["}, {']', "\\]"}, {':', "\\:"}});
    std::string values;
    for (const std::string_view value : split(flag.values)) values += sformat(":{}:_files", value);
    for (const std::string_view spelling : split(flag.spellings)) {
      script += sformat("  '*{}[{}]{}' \\\n", spelling, help, values);
    }
  }
  return script +
         "  '(-)1:program:{compadd check bench status; _command_names -e}' '*:argument:_files'\n";
}

std::string fish_completion() {
  std::string script = "complete -c hvdrun -n __fish_is_first_arg -a 'check bench status'\n";
  for (const Flag& flag : shown_flags()) {
    script += "complete -c hvdrun";
    for (const std::string_view spelling : split(flag.spellings)) {
      const bool is_long = spelling.starts_with("--");
      script += sformat(" -{} {}", is_long ? 'l' : 'o', spelling.substr(is_long ? 2 : 1));
    }
    script += sformat("{} -d '{}'\n", flag.values.empty() ? "" : " -r",
                      escaped(flag.help, {{'\'', "\\'"}, {'\\', "\\\\"}}));
  }
  return script;
}

}  // namespace
}  // namespace hvdrun::cli

int main(int argc, char** argv) {
  using namespace hvdrun::cli;
  const std::map<std::string_view, std::string (*)()> writers{{"man", man_page},
                                                              {"bash", bash_completion},
                                                              {"zsh", zsh_completion},
                                                              {"fish", fish_completion}};
  if (argc != 3 || !writers.contains(argv[1])) return 2;
  return std::ofstream(argv[2]) << writers.at(argv[1])() << std::flush ? 0 : 1;
}
