#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace hvdrun::sync {

/// Decides what --sync leaves out of one folder. It follows the .gitignore files as git does, and
/// the .hvdrunignore files, which have the same format and take precedence. Paths are absolute.
/// Methods that read files throw InputError.
class IgnoreRules {
 public:
  /// Includes the rules of the parent folders, up to the top of the git repository if there is one.
  static IgnoreRules for_root(const std::string& folder);
  /// Returns the rules for `folder`, which must be a direct child of this folder.
  [[nodiscard]] IgnoreRules for_child(const std::string& folder) const;

  /// `path` must be a direct child of this folder.
  [[nodiscard]] bool ignores(const std::string& path, bool is_folder) const;

 private:
  struct File;

  /// Later files overrule earlier ones.
  std::vector<std::shared_ptr<const File>> git_files_;
  std::vector<std::shared_ptr<const File>> own_files_;
};

}  // namespace hvdrun::sync
