#include "launcher/protocol/sync/file_tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <memory>

#include "base/fd.h"
#include "base/text.h"

namespace hvdrun::sync {
namespace {

constexpr int64_t kNanosecondsPerSecond = 1'000'000'000;

}  // namespace

Entry entry_for(std::string path, const struct stat& status) {
  Entry entry{.path = std::move(path), .kind = Entry::Kind::kOther, .mode = status.st_mode & 0777};
  if (S_ISREG(status.st_mode)) {
    entry.kind = Entry::Kind::kFile;
    entry.size = status.st_size;
    entry.modified_ns = status.st_mtim.tv_sec * kNanosecondsPerSecond + status.st_mtim.tv_nsec;
  } else if (S_ISDIR(status.st_mode)) {
    entry.kind = Entry::Kind::kFolder;
    entry.mode |= S_IRWXU;
  } else if (S_ISLNK(status.st_mode)) {
    entry.kind = Entry::Kind::kLink;
  }
  return entry;
}

std::vector<Listed> list_folder(const std::string& folder) {
  const auto close = [](DIR* open) { ::closedir(open); };
  const std::unique_ptr<DIR, decltype(close)> stream(::opendir(folder.c_str()));
  if (!stream) throw_errno("cannot list " + folder);
  std::vector<std::string> names;
  for (;;) {
    errno = 0;
    const dirent* const found = ::readdir(stream.get());
    if (!found && errno != 0) throw_errno("cannot list " + folder);
    if (!found) break;
    const std::string_view name = found->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  std::ranges::sort(names);
  std::vector<Listed> listed;
  listed.reserve(names.size());
  for (std::string& name : names) {
    struct stat status{};
    if (::fstatat(::dirfd(stream.get()), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) {
      listed.push_back({std::move(name), status});
    } else if (errno != ENOENT) {
      throw_errno("cannot look at " + joined(folder, name));
    }
  }
  return listed;
}

bool is_plain_path(std::string_view path) {
  if (path.empty() || path.ends_with('/') || path.find('\0') != std::string::npos) return false;
  return std::ranges::none_of(split_at(path, '/'), [](const std::string& part) {
    return part.empty() || part == "." || part == "..";
  });
}

bool is_within(std::string_view path, std::string_view folder) {
  if (!path.starts_with(folder)) return false;
  return folder.empty() || folder.ends_with('/') || path.size() == folder.size() ||
         path[folder.size()] == '/';
}

std::string_view parent_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  return path.substr(0, slash == std::string::npos ? 0 : slash);
}

std::string joined(std::string_view folder, std::string_view name) {
  std::string path(folder);
  if (!folder.empty() && !name.empty() && !folder.ends_with('/')) path += '/';
  return path += name;
}

bool exists(const std::string& path) {
  struct stat status{};
  return ::lstat(path.c_str(), &status) == 0;
}

std::string link_target(const std::string& path) {
  char target[PATH_MAX];
  const ssize_t size = ::readlink(path.c_str(), target, sizeof target);
  if (size < 0) throw_errno("cannot read the link " + path);
  return {target, static_cast<size_t>(size)};
}

bool read_in_parts(const std::string& path, const std::function<void(std::string_view)>& take) {
  // Merely opening a pipe or a device can have effects.
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return false;
  if (!S_ISREG(status.st_mode)) {
    errno = EINVAL;
    return false;
  }
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return false;
  char buffer[size_t{128} << 10];
  for (;;) {
    const ssize_t count = ::read(file.get(), buffer, sizeof buffer);
    if (count > 0) take({buffer, static_cast<size_t>(count)});
    if (count == 0 || (count < 0 && errno != EINTR)) return count == 0;
  }
}

void set_mode_and_time(int fd, const Entry& entry) {
  const int64_t time = std::max<int64_t>(entry.modified_ns, 0);
  const timespec times[] = {{0, UTIME_OMIT},
                            {time / kNanosecondsPerSecond, time % kNanosecondsPerSecond}};
  ::fchmod(fd, entry.mode & 0777);
  ::futimens(fd, times);
}

void remove_tree(const std::string& path) {
  const auto remove_one = [](const char* name, const struct stat*, int, FTW*) {
    std::remove(name);
    return 0;
  };
  ::nftw(path.c_str(), remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

}  // namespace hvdrun::sync
