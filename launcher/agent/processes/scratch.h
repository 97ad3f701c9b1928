#pragma once

#include <string>

namespace hvdrun::agent {

/// A folder for the job's temporary files, which exists only once asked for. The agent and its
/// keeper each hold a copy, so that it is removed whichever of them dies.
class Scratch {
 public:
  Scratch();
  ~Scratch() { remove(); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] bool exists() const { return created_; }
  /// Also makes "shm" in it lead to a folder of the same kind in /dev/shm, where possible.
  void create_with_memory();
  void create();
  /// Removes everything in it but the entry called `kept`.
  void clear(const std::string& kept);
  void remove() const;

 private:
  std::string path_;
  std::string memory_path_;
  bool created_ = false;
};

}  // namespace hvdrun::agent
