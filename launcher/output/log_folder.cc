#include "launcher/output/log_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "base/error.h"
#include "base/format.h"
#include "base/message_file.h"
#include "device_probe/system_files.h"
#include "launcher/spec/wording.h"

namespace hvdrun::launcher {
namespace {

namespace fs = std::filesystem;

constexpr char kMessagesFile[] = "hvdrun.log";

[[noreturn]] void cannot_create(const fs::path& folder, const std::error_code& error) {
  throw InputError(
      sformat("--output-filename: cannot create {}: {}", folder.string(), error.message()));
}

void make_folders(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) cannot_create(folder, error);
}

/// Creates `stem.N` in `parent`, numbered after all that are there.
fs::path make_numbered_folder(const fs::path& parent, const std::string& stem) {
  long number = 0;
  for (const std::string& name : device_probe::SystemFiles().list(parent)) {
    if (!name.starts_with(stem + ".")) continue;
    number = std::max<long>(number, std::strtol(name.c_str() + stem.size() + 1, nullptr, 10));
  }
  for (;;) {
    fs::path folder = parent / sformat("{}.{}", stem, ++number);
    std::error_code error;
    if (fs::create_directory(folder, error)) return folder;
    if (error) cannot_create(folder, error);
  }
}

bool receives(const fs::path& file, const char* stream) {
  std::error_code ignored;
  return fs::equivalent(file, stream, ignored);
}

/// Only hvdrun's own files count: a program may keep its checkpoints beside them.
std::vector<fs::path> logs_in(const fs::path& folder) {
  std::vector<fs::path> logs{kMessagesFile};
  for (const std::string& name : device_probe::SystemFiles().list(folder)) {
    if (name.starts_with("rank.")) logs.insert(logs.end(), {name + "/stdout", name + "/stderr"});
  }
  std::erase_if(logs, [&](const fs::path& log) {
    std::error_code ignored;
    // The user may have redirected this run's output there.
    return !fs::is_regular_file(fs::symlink_status(folder / log, ignored)) ||
           receives(folder / log, "/dev/stdout") || receives(folder / log, "/dev/stderr");
  });
  return logs;
}

void set_earlier_logs_aside(const fs::path& folder) {
  const std::vector<fs::path> logs = logs_in(folder);
  if (logs.empty()) return;
  const fs::path earlier = make_numbered_folder(folder, "earlier");
  for (const fs::path& log : logs) {
    make_folders((earlier / log).parent_path());
    std::error_code ignored;  // A log that cannot be moved is appended to.
    fs::rename(folder / log, earlier / log, ignored);
    // This removes a rank's folder only once it is empty, and never a link to a folder.
    if (log.has_parent_path()) ::rmdir((folder / log.parent_path()).c_str());
  }
}

}  // namespace

LogFolder::LogFolder(std::string path) : path_(std::move(path)) {
  make_folders(path_);
  lock_ = Fd(::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // Where the file system has no locks, a running job's files are moved, and it goes on in them.
  const bool in_use = ::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (in_use) {
    const std::string shared = std::exchange(path_, make_numbered_folder(path_, "concurrent"));
    announce(sformat("another job is writing to {}, so this job's logs go to {}", shared, path_));
  } else {
    set_earlier_logs_aside(path_);
  }
  const fs::path messages = fs::path(path_) / kMessagesFile;
  if (!receives(messages, "/dev/stderr")) save_messages_in(messages);
}

LogFolder::File LogFolder::open(int rank, size_t digits, const std::string& stream) const {
  const std::string folder = sformat("{}/rank.{:0{}}", path_, rank, digits);
  make_folders(folder);
  File file{folder + "/" + stream};
  file.fd = Fd(::open(file.path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!file.fd) {
    throw InputError(sformat("--output-filename: cannot write {}: {}", file.path, errno_text()));
  }
  return file;
}

}  // namespace hvdrun::launcher
