#include "launcher/sync/python_imports.h"

#include <filesystem>
#include <map>
#include <set>
#include <utility>

#include "base/fd.h"
#include "base/text.h"

namespace hvdrun::launcher {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

// Every host reads each file that is found, before any rank starts.
constexpr size_t kMostFiles = 2000;
constexpr size_t kLargestSource = size_t{4} << 20;

/// Splits Python source at line ends, semicolons and colons, and drops comments. A `from` statement
/// keeps the lines inside its parentheses. Strings are not recognised, so text in a docstring may
/// pass for a statement, which at worst adds a file to compare.
Names statements_of(std::string_view source) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (source.starts_with(kByteOrderMark)) source.remove_prefix(kByteOrderMark.size());
  Names statements;
  bool is_continued = false;
  for (std::string_view line : split(source, "\r\n")) {
    line = trim(line.substr(0, line.find('#')));
    for (const std::string_view part : split(line, ";:")) {
      if (!std::exchange(is_continued, false)) statements.emplace_back();
      statements.back().append(" ").append(part);
    }
    if (line.empty() || statements.empty()) continue;
    const std::string_view last = trim(statements.back());
    const auto words = split(last.substr(0, last.find('(')));
    const bool opens_list = words.size() == 3 && words[0] == "from" && words[2] == "import" &&
                            contains(last, "(") && !contains(last, ")");
    is_continued = opens_list || last.ends_with('\\');
  }
  return statements;
}

/// The dotted names that a statement may import as modules. A relative name starts with its dots.
Names modules_in(std::string_view statement) {
  const Names words = split_copy(statement, " \t,()\\");
  const bool is_from = words.size() > 3 && words[0] == "from" && words[2] == "import";
  if (!is_from && (words.empty() || words[0] != "import")) return {};
  const std::string package = !is_from ? "" : words[1].ends_with('.') ? words[1] : words[1] + ".";
  Names modules;
  for (size_t i = is_from ? 3 : 1; i < words.size(); ++i) {
    if (words[i] != "as" && words[i - 1] != "as") modules.push_back(package + words[i]);
  }
  return modules;
}

class ImportSearch {
 public:
  ImportSearch(const Names& scripts, const std::string& directory) : directory_(directory) {
    for (const std::string& script : scripts) seen_.insert(fs::path(script).lexically_normal());
  }

  /// `roots` are the folders in which Python may look for a module. Which of them it uses, and in
  /// what order, depends on how the script is started, so a match in any of them counts.
  void follow(const fs::path& script, const std::vector<fs::path>& roots) {
    size_t next = found.size();
    read(script, roots);
    while (next < found.size()) read(fs::path(found[next++]), roots);
  }

  Names found;

 private:
  void read(const fs::path& file, const std::vector<fs::path>& roots) {
    if (!is_file(file)) return;
    const std::string source = read_file(directory_ / file, kLargestSource).value_or("");
    if (file.extension() != ".py" && !contains(source.substr(0, source.find('\n')), "python"))
      return;
    for (const std::string& statement : statements_of(source)) {
      for (const std::string& module : modules_in(statement)) resolve(module, file, roots);
    }
  }

  void resolve(const std::string& module, const fs::path& importer,
               const std::vector<fs::path>& roots) {
    if (contains(module, "/")) return;
    if (module.starts_with('.')) {
      fs::path package = importer.parent_path();
      for (size_t i = 1; i < module.size() && module[i] == '.'; ++i) package /= "..";
      add(package / "__init__.py");
      add_module(package, module);
      return;
    }
    for (const fs::path& root : roots) add_module(root, module);
  }

  /// Adds the module's file and those of the packages above it.
  void add_module(fs::path path, const std::string& module) {
    for (const std::string_view name : split(module, ".")) {
      path /= name;
      if (!add(path / "__init__.py") && add(path.string() + ".py")) return;
    }
  }

  /// Returns whether the file exists.
  bool add(fs::path file) {
    file = file.lexically_normal();
    if (contains(file.string(), "-packages/") || !is_file(file)) return false;
    if (seen_.insert(file).second && found.size() < kMostFiles) found.push_back(file);
    return true;
  }

  /// Asks the file system once for each path. Most files import the same few modules.
  bool is_file(const fs::path& file) {
    const auto [known, is_new] = is_file_.try_emplace(file);
    std::error_code ignored;
    if (is_new) known->second = fs::is_regular_file(directory_ / file, ignored);
    return known->second;
  }

  fs::path directory_;
  std::set<fs::path> seen_;
  std::map<fs::path, bool> is_file_;
};

}  // namespace

Names imported_files(const Names& scripts, const std::string& python_path,
                     const std::string& directory) {
  ImportSearch search(scripts, directory);
  for (const std::string& script : scripts) {
    std::vector<fs::path> roots{fs::path(script).parent_path()};
    std::error_code is_no_link;
    const fs::path target = fs::read_symlink(fs::path(directory) / script, is_no_link);
    if (!is_no_link) roots.push_back((roots[0] / target).parent_path());
    for (const std::string_view folder : split(python_path, ":")) roots.emplace_back(folder);
    roots.emplace_back(".");
    search.follow(script, roots);
  }
  return search.found;
}

}  // namespace hvdrun::launcher
