#include "launcher/spec/command_needs.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <span>
#include <utility>

#include "base/fd.h"
#include "base/paths.h"
#include "base/text.h"
#include "launcher/protocol/environment.h"

namespace hvdrun::launcher {
namespace {

using protocol::matches_any;
using Words = std::vector<std::string>;
using Rest = std::span<const std::string>;

// These run a later word as a command, and look for it on the same PATH.
constexpr std::string_view kWrappers =
    "env exec time nice ionice nohup setsid stdbuf timeout taskset numactl chrt prlimit nsys ncu "
    "rocprof* gdb strace valgrind if then else do while until { ! export";
constexpr std::string_view kShells = "sh bash dash zsh ksh";
constexpr std::string_view kPythons = "python python[0-9] python[0-9].[0-9]* pypy pypy[0-9]*";
// These run the first script among their arguments, after options of their own.
constexpr std::string_view kRunners =
    "torchrun accelerate deepspeed uv poetry pipenv pixi *conda *mamba ipython py-spy coverage "
    "compute-sanitizer perl ruby julia Rscript node";
constexpr std::string_view kRunnerModules =
    "torch.distributed.* accelerate.* deepspeed.* mpi4py pdb cProfile profile trace coverage "
    "debugpy";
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

/// Finds the names that a command looks up on PATH. When in doubt, it finds none.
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

  /// Empty for a file that is too long to be a script, and for a pipe, which reading would consume.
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

/// Finds the files that a command runs as code. When in doubt, it stops searching.
class ScriptSearch {
 public:
  ScriptSearch(const std::string& python_path, std::string directory)
      : python_path_(split_copy(python_path, ":")), directory_(std::move(directory)) {}

  void read_command(Rest words) {
    const auto program = std::ranges::find_if(words, [&](const std::string& word) {
      has_moved_ |= matches_any(word, "-C --chdir*");
      return !matches_any(base_name(word), kWrappers) &&
             !matches_any(word, "-* *=* [0-9]* profile");
    });
    if (program == words.end()) return;
    const std::string name = base_name(*program);
    const Rest arguments(program + 1, words.end());
    if (matches_any(name, kPythons)) return read_python_arguments(arguments);
    if (matches_any(name, kShells)) return read_shell_arguments(arguments);
    if (program != words.begin() && !is_script_name(*program) && !is_executable(*program)) {
      // This may be the value of a wrapper's option, as in `nsys profile -o out python x.py`.
      if (program[-1].starts_with('-')) return read_command(arguments);
    }
    if (matches_any(name, kRunners)) return read_runner_arguments(arguments);
    if (!contains(*program, "/") || is_installed(*program)) return;
    add(*program);
    read_script_arguments(arguments);
  }

  Words found;

 private:
  static bool is_script_name(const std::string& word) {
    return !word.starts_with('-') && matches_any(word, "*.py *.sh *.bash *.pl *.rb *.jl *.R *.js");
  }

  [[nodiscard]] bool is_executable(const std::string& word) const {
    std::error_code ignored;
    return contains(word, "/") && std::filesystem::is_regular_file(whole_path(word), ignored) &&
           ::access(whole_path(word).c_str(), X_OK) == 0;
  }

  [[nodiscard]] bool is_installed(const std::string& program) const {
    return protocol::is_system_folder(program.substr(0, program.rfind('/'))) ||
           is_in_python_environment(whole_path(program));
  }

  [[nodiscard]] std::string whole_path(const std::string& path) const {
    return path.starts_with('/') ? path : directory_ + "/" + path;
  }

  void add(const std::string& path) {
    if (path.empty() || (has_moved_ && !path.starts_with('/'))) return;
    if (matches_any(path, "/dev/std* /dev/fd/* /proc/*")) return;
    if (std::ranges::find(found, path) == found.end()) found.push_back(path);
  }

  void read_python_arguments(Rest words) {
    for (size_t i = 0; i < words.size(); ++i) {
      const std::string& word = words[i];
      if (!word.starts_with('-')) {
        add(word);
        if (!word.ends_with(".py")) add(word + "/__main__.py");
        return;
      }
      if (word == "-") return;
      if (word == "--check-hash-based-pycs") ++i;
      // Of the letters in one word, only the last can take a value, which may follow at once.
      const size_t letter = word.starts_with("--") ? word.npos : word.find_first_of("cmWX");
      if (letter == word.npos) continue;
      std::string value = word.substr(letter + 1);
      if (value.empty() && ++i < words.size()) value = words[i];
      if (word[letter] == 'c' || value.empty()) return;
      if (word[letter] != 'm') continue;
      add_module(value);
      if (matches_any(value, kRunnerModules)) read_runner_arguments(words.subspan(i + 1));
      return;
    }
  }

  void add_module(std::string name) {
    std::ranges::replace(name, '.', '/');
    const Words files{name + ".py", name + "/__main__.py"};
    const auto holds_it = [&](const std::string& folder) {
      return exists(whole_path(folder + files[0])) || exists(whole_path(folder + files[1]));
    };
    std::string home;
    for (const std::string& folder : python_path_) {
      if (!holds_it(home) && holds_it(folder + "/")) home = folder + "/";
    }
    for (const std::string& file : files) add(home + file);
  }

  void read_shell_arguments(Rest words) {
    bool is_text = false;
    for (size_t i = 0; i < words.size(); ++i) {
      const std::string& word = words[i];
      if (word.starts_with('-') || word.starts_with('+')) {
        const bool is_long = word.starts_with("--");
        if (!is_long && contains(word, "s")) return;  // The commands come from stdin.
        is_text |= !is_long && contains(word, "c");
        if (is_long ? matches_any(word, "--rcfile --init-file") : matches_any(word, "*[oO]")) ++i;
      } else if (is_text) {
        return read_shell_text(word);
      } else {
        add(word);
        return read_script_arguments(words.subspan(i + 1));
      }
    }
  }

  /// Stops at the first command that is not known to be harmless, since it may change the folder,
  /// or fetch or write the scripts that follow.
  void read_shell_text(std::string_view text) {
    constexpr std::string_view kHarmless =
        "export unset set ulimit umask echo printf true sleep date hostname source . module ml "
        "spack *conda *mamba *=* mkdir ls pwd which whoami id uname df free nvidia-smi rocm-smi";
    for (const Words& words : simple_commands(text)) {
      if (words.empty()) continue;
      if (matches_any(words[0], "if while until")) return;
      const bool writes =
          std::ranges::any_of(words, [](auto& word) { return contains(word, ">"); });
      const size_t known = found.size();
      read_command(words);
      if (found.size() > known || writes || !matches_any(words[0], kHarmless)) return;
    }
  }

  /// A script may be a wrapper, as in `./bind.sh python train.py`.
  void read_script_arguments(Rest words) {
    const auto python = std::ranges::find_if(
        words, [](const std::string& word) { return matches_any(base_name(word), kPythons); });
    if (python != words.end() && (python == words.begin() || python[-1] == "--")) {
      read_command({python, words.end()});
    }
  }

  void read_runner_arguments(Rest words) {
    for (size_t i = 0; i < words.size(); ++i) {
      if (matches_any(words[i], "--cwd* --directory*")) has_moved_ = true;
      if (is_script_name(words[i])) return add(words[i]);
      if (matches_any(base_name(words[i]), kPythons) || matches_any(words[i], kShells)) {
        return read_command(words.subspan(i));
      }
    }
  }

  const Words python_path_;
  const std::string directory_;
  bool has_moved_ = false;  ///< Relative paths no longer start at the job's folder.
};

}  // namespace

bool runs_directly(const Words& words, const std::string& script) {
  const auto operand = std::find_if(words.begin() + 1, words.end(),
                                    [](const std::string& word) { return !word.starts_with('-'); });
  if (operand == words.end() || *operand != script) return false;
  return matches_any(base_name(words[0]), kPythons)
             ? script.ends_with(".py")
             : matches_any(base_name(words[0]), kShells) && script.ends_with(".sh");
}

Words named_scripts(const Words& words, const std::string& python_path,
                    const std::string& directory) {
  ScriptSearch search(python_path, directory);
  search.read_command(words);
  return search.found;
}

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
