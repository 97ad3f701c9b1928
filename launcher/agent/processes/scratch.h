#pragma once

#include <string>

namespace hvdrun::agent {

/// A folder for the job's temporary files, created on demand. The agent and its keeper each hold a
/// copy of this object, so that the folder is removed even if one of them is killed.
class Scratch {
 public:
  Scratch();
  ~Scratch() { remove(); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] bool exists() const { return created_; }
  /// Like create(). Where possible, also creates a private folder in /dev/shm, and a symbolic link
  /// to it named "shm".
  void create_with_memory();
  void create();
  /// Empties the folder, except for the entry named `kept`.
  void clear(const std::string& kept);
  void remove() const;

 private:
  std::string path_;
  std::string memory_path_;
  bool created_ = false;
};

}  // namespace hvdrun::agent
