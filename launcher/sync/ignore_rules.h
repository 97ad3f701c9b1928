#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace hvdrun::sync {

/// What --sync leaves out of one folder: by the .gitignore files as git reads them, and by the
/// .hvdrunignore files, which have the same format and overrule those. Paths are absolute. Methods
/// that read files throw InputError.
class IgnoreRules {
 public:
  /// With the rules of the folders above, up to the top of the git repository if there is one.
  static IgnoreRules for_root(const std::string& folder);
  /// For a folder that lies directly in this one.
  [[nodiscard]] IgnoreRules for_child(const std::string& folder) const;

  /// For something that lies directly in this folder.
  [[nodiscard]] bool ignores(const std::string& path, bool is_folder) const;

 private:
  struct File;

  /// Later files overrule earlier ones.
  std::vector<std::shared_ptr<const File>> git_files_;
  std::vector<std::shared_ptr<const File>> own_files_;
};

}  // namespace hvdrun::sync
