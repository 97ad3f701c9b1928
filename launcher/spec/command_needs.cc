#include "launcher/spec/command_needs.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/fd.h"
#include "base/paths.h"
#include "base/text.h"
#include "launcher/protocol/environment.h"

namespace hvdrun::launcher {
namespace {

using protocol::matches_any;
using Words = std::vector<std::string>;

// These run a later word as a command, and look for it on the same PATH.
constexpr std::string_view kWrappers =
    "env exec time nice ionice nohup setsid stdbuf timeout taskset numactl chrt prlimit nsys ncu "
    "rocprof* gdb strace valgrind if then else do while until { ! export";
constexpr std::string_view kShells = "sh bash dash zsh ksh";
// A script with one of these commands may choose an environment of its own.
constexpr std::string_view kPathChangingCommands = "source . module ml eval spack *conda *mamba";

constexpr size_t kLongestScript = size_t{1} << 20;
constexpr int kDeepestScript = 4;

std::string base_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

bool is_in_python_environment(const std::string& program) {
  if (!program.starts_with('/')) return false;
  const std::string folder = program.substr(0, program.rfind('/'));
  return !protocol::is_system_folder(folder) &&
         (exists(folder + "/python") || exists(folder + "/python3"));
}

/// The words of each command in a shell script, without their quotes. Nothing is expanded. It
/// stops at a here-document, whose lines are not commands.
std::vector<Words> simple_commands(std::string_view text) {
  std::vector<Words> commands(1);
  std::string word;
  const auto end_word = [&] {
    if (!word.empty()) commands.back().push_back(std::exchange(word, ""));
  };
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\' && quote != '\'' && i + 1 < text.size()) {
      if (text[++i] != '\n') word += text[i];
    } else if (quote != 0 ? c == quote : c == '"' || c == '\'') {
      quote = quote != 0 ? '\0' : c;
    } else if (quote == 0 && c == '#' && word.empty()) {
      i = std::min(text.find('\n', i), text.size()) - 1;
    } else if (quote == 0 && text.substr(i).starts_with("<<")) {
      break;
    } else if (quote == 0 && (contains(" \t\n;&|", {&c, 1}) || (c == '(' && word.empty()))) {
      end_word();
      if (c != ' ' && c != '\t') commands.emplace_back();
    } else {
      word += c;
    }
  }
  end_word();
  return commands;
}

/// Follows a command to the names that it looks up on PATH. Where it cannot tell, it finds none.
class ProgramSearch {
 public:
  ProgramSearch(std::string search_path, std::string directory)
      : search_path_(std::move(search_path)), directory_(std::move(directory)) {}

  void read_command(Words words, int depth) {
    if (words.empty() || path_changed_ || depth > kDeepestScript) return;
    const auto program = std::ranges::find_if(words, [&](const std::string& word) {
      path_changed_ |= word.starts_with("PATH=") || word.starts_with("PATH+=");
      // Options, their numbers and assignments come between a wrapper and its program.
      return !matches_any(base_name(word), kWrappers) &&
             !matches_any(word, "-* *=* [0-9]* profile");
    });
    if (program == words.end()) return;
    words.erase(words.begin(), program);
    if (matches_any(words[0], kPathChangingCommands)) {
      path_changed_ = true;
    } else if (matches_any(base_name(words[0]), kShells)) {
      read_shell_arguments(words, depth);
    } else if (contains(words[0], "/")) {
      // A Python that is named by its path is the user's choice, so its file stays unread.
      if (!matches_any(base_name(words[0]), "python python[0-9]*")) read_script(words[0], depth);
    } else if (const std::string path = find_program(words[0], search_path_);
               is_in_python_environment(path)) {
      found_[words[0]] = path;
    } else if (!path.empty() && !protocol::is_system_folder(path.substr(0, path.rfind('/')))) {
      read_script(path, depth);
    }
  }

  [[nodiscard]] std::map<std::string, std::string> found() const {
    return path_changed_ ? decltype(found_)() : found_;
  }

 private:
  void read_shell_arguments(const Words& words, int depth) {
    bool is_text = false;
    for (size_t i = 1; i < words.size(); ++i) {
      if (!words[i].starts_with('-')) {
        return read_shell_text(is_text ? words[i] : text_of(words[i]), depth);
      }
      // A login or interactive shell reads start-up files, which may set PATH.
      if (words[i].find_first_of("li") != std::string::npos) return;
      is_text |= contains(words[i], "c");
    }
  }

  void read_script(const std::string& path, int depth) {
    const std::string text = text_of(path);
    if (!text.starts_with("#!")) return;
    Words words = split_copy(text.substr(2, text.find('\n') - 2), " \t");
    words.push_back(path);
    read_command(words, depth + 1);
  }

  void read_shell_text(std::string_view text, int depth) {
    for (Words& words : simple_commands(text)) read_command(std::move(words), depth + 1);
  }

  /// Empty for what is too long to be a script, and for a pipe, which reading would use up.
  [[nodiscard]] std::string text_of(const std::string& name) const {
    const std::string path = name.starts_with('/') ? name : directory_ + "/" + name;
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return "";
    if (static_cast<size_t>(status.st_size) > kLongestScript) return "";
    return read_file(path, kLongestScript).value_or("");
  }

  const std::string search_path_;
  const std::string directory_;
  bool path_changed_ = false;
  std::map<std::string, std::string> found_;
};

}  // namespace

std::map<std::string, std::string> environment_programs(const Words& words,
                                                        const std::string& search_path,
                                                        const std::string& directory) {
  ProgramSearch search(search_path, directory);
  search.read_command(words, 0);
  return search.found();
}

std::string named_relative_file(const Words& words, const std::string& directory) {
  // hvdrun.run passes a whole program as one word, whose parts are not names of files.
  constexpr size_t kLongestWord = 1024;
  std::string previous;
  for (size_t i = 0; i < words.size(); ++i) {
    if (words[i].size() > kLongestWord) continue;
    if (i == 0 && !contains(words[i], "/")) continue;  // It is looked up on PATH.
    Words names = split_copy(words[i], " \t\n=;&|<>'\"");
    if (names != Words{words[i]}) names.push_back(words[i]);
    for (std::string name : names) {
      // Inside a line of shell code, a dot is the command that reads a file.
      if (name == "." && words[i] != "." && !words[i].ends_with("=.")) continue;
      if (std::exchange(previous, name) == "-m") {
        name = name.substr(0, name.find('.'));
        if (exists(directory + "/" + name + ".py")) return name + ".py";
      }
      if (!name.empty() && !name.starts_with('/') && exists(directory + "/" + name)) return name;
    }
  }
  return "";
}

}  // namespace hvdrun::launcher
