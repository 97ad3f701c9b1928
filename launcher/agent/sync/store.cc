#include "launcher/agent/sync/store.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "base/format.h"
#include "launcher/protocol/account.h"
#include "launcher/protocol/sync/digest.h"

namespace hvdrun::sync {
namespace {

constexpr std::string_view kRecordHeader = "hvdrun sync record 1\n";

void make_folder(const std::string& path) {
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) throw_errno("cannot create " + path);
}

/// The folder for all versions of the store.
std::string choose_place(const protocol::Environment& variables) {
  const std::string own_name = sformat("hvdrun-sync-{}", ::geteuid());
  if (const auto given = variables.find("HVDRUN_SYNC_DIR");
      given != variables.end() && !given->second.empty()) {
    if (!given->second.starts_with('/')) throw Error("HVDRUN_SYNC_DIR is not an absolute path");
    make_folder(given->second);
    return joined(given->second, own_name);
  }
  const char* const named = std::getenv("HOME");
  const std::string home = named ? named : transport::local_account().home;
  const std::string ours = joined(home, ".hvdrun");
  if (home.starts_with('/')) {
    ::mkdir(ours.c_str(), 0700);
    if (::access(ours.c_str(), W_OK | X_OK) == 0) return ours + "/sync";
  }
  return "/tmp/" + own_name;  // Containers often have no home folder that they can write to.
}

void make_private(const std::string& path) {
  make_folder(path);
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0) throw_errno("cannot look at " + path);
  if (!S_ISDIR(status.st_mode) || status.st_uid != ::geteuid()) {
    throw Error(path + " is a link, or not a folder of this user's");
  }
  if ((status.st_mode & 077) != 0 && ::chmod(path.c_str(), 0700) != 0) {
    throw_errno("cannot close " + path + " to other users");
  }
}

}  // namespace

Stamp Stamp::of(const struct stat& status) {
  return {status.st_ino,         status.st_ctim.tv_sec,  status.st_ctim.tv_nsec,
          status.st_mtim.tv_sec, status.st_mtim.tv_nsec, static_cast<uint64_t>(status.st_size),
          status.st_mode};
}

Store::Store(const protocol::Environment& variables) {
  const std::string place = choose_place(variables);
  make_private(place);
  root_ = place + "/v1";
  for (const std::string& folder : {root_, root_ + "/.records", incoming()}) make_folder(folder);
  lock_.reset(::open((root_ + "/.lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock_) throw_errno("cannot open " + root_ + "/.lock");
}

std::string Store::incoming(const std::string& project) const {
  return joined(root_ + "/.incoming", project);
}

bool Store::is_on_own_disk() const {
  constexpr uint32_t kKinds[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, TMPFS_MAGIC,
                                 OVERLAYFS_SUPER_MAGIC};
  struct statfs status{};
  return ::fstatfs(lock_.get(), &status) == 0 &&
         std::ranges::count(kKinds, static_cast<uint32_t>(status.f_type)) > 0;
}

bool Store::try_lock(const std::string& name, Lock kind) {
  if (set_lock(name, kind == Lock::kShared ? F_RDLCK : F_WRLCK)) return true;
  if (errno == EAGAIN || errno == EACCES) return false;
  throw_errno("cannot lock " + root_ + "/.lock");
}

void Store::unlock(const std::string& name) { set_lock(name, F_UNLCK); }

// Unlike flock(), these locks hold between hosts on all the usual cluster file systems.
bool Store::set_lock(const std::string& name, short type) {
  uint32_t hash = 0;
  std::memcpy(&hash, digest_of(name).data(), sizeof hash);
  struct flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = hash >> 2, .l_len = 1};
  return ::fcntl(lock_.get(), F_OFD_SETLK, &range) == 0;
}

std::vector<CopyName> Store::copies() const {
  std::vector<Listed> records = list_folder(root_ + "/.records");
  std::ranges::sort(records, std::greater(), [](const Listed& record) {
    return std::pair(record.status.st_mtim.tv_sec, record.status.st_mtim.tv_nsec);
  });
  std::vector<CopyName> copies;
  for (const auto& [name, status] : records) {
    const size_t dot = name.find('.');
    if (dot == 0 || dot == std::string::npos || !is_plain_path(name.substr(dot + 1))) continue;
    copies.push_back({name.substr(0, dot), name.substr(dot + 1)});
  }
  return copies;
}

std::optional<Record> Store::read(const CopyName& copy) const try {
  const auto bytes = read_file(record_path(copy), size_t{1} << 31);
  if (!bytes || !bytes->starts_with(kRecordHeader)) return std::nullopt;
  auto record = wire::decode<Record>(std::string_view(*bytes).substr(kRecordHeader.size()));
  if (record.stamps.size() != record.entries.size()) return std::nullopt;
  return record;
} catch (const wire::Malformed&) {
  return std::nullopt;
}

void Store::write(const CopyName& copy, const Record& record) const {
  const std::string draft = incoming(copy.project) + "/record";
  Fd file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!file || !write_all(file.get(), kRecordHeader) ||
      !write_all(file.get(), wire::encode(record)) || ::close(file.release()) != 0 ||
      std::rename(draft.c_str(), record_path(copy).c_str()) != 0) {
    throw_errno("cannot write " + record_path(copy));
  }
}

void Store::hand_over(const CopyName& from, const CopyName& to, const std::string& id) const {
  // The id is the record's first field. Writing it also makes this the latest record.
  Fd file(::open(record_path(from).c_str(), O_WRONLY | O_CLOEXEC));
  if (!file || !write_all(file.get(), std::string(kRecordHeader) + wire::encode(id)) ||
      ::close(file.release()) != 0 ||
      std::rename(record_path(from).c_str(), record_path(to).c_str()) != 0 ||
      std::rename(path_of(from).c_str(), path_of(to).c_str()) != 0) {
    throw_errno("cannot take over " + path_of(from));
  }
}

void Store::forget(const CopyName& copy) const { ::unlink(record_path(copy).c_str()); }

std::string Store::record_path(const CopyName& copy) const {
  return sformat("{}/.records/{}.{}", root_, copy.project, copy.name);
}

}  // namespace hvdrun::sync
