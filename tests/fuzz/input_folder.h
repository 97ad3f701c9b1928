#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/fd.h"

/// A temporary folder, for parsers that read their input from a file.
class InputFolder {
 public:
  InputFolder() { HVDRUN_CHECK(::mkdtemp(path_.data()) != nullptr); }
  InputFolder(const InputFolder&) = delete;
  ~InputFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::string& path() const { return path_; }

  /// Creates or replaces the file and its folders, and returns its whole path.
  std::string write(const std::string& name, std::string_view bytes) {
    const std::filesystem::path path = path_ + "/" + name;
    std::filesystem::create_directories(path.parent_path());
    // After O_TRUNC, ext4 would start to write the file to disk on each close.
    const hvdrun::Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0700));
    HVDRUN_CHECK(hvdrun::write_all(file.get(), bytes));
    HVDRUN_CHECK(::ftruncate(file.get(), std::ssize(bytes)) == 0);
    return path;
  }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "hvdrun-fuzz-XXXXXX";
};
