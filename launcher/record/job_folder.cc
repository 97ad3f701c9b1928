#include "launcher/record/job_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <memory>

#include "base/fd.h"
#include "base/format.h"
#include "base/text.h"

namespace hvdrun::record {
namespace {

constexpr char kRecordFile[] = "/record.json";
constexpr char kHeartbeatFile[] = "/heartbeat";
constexpr std::string_view kSegmentPrefix = "log.";
// This leaves time for a slow file server, and for clocks that differ.
constexpr double kSilenceSeconds = 60;

std::vector<std::string> names_in(const std::string& path) {
  std::vector<std::string> names;
  const auto close = [](DIR* open) { ::closedir(open); };
  const std::unique_ptr<DIR, decltype(close)> folder(::opendir(path.c_str()), close);
  while (const dirent* entry = folder ? ::readdir(folder.get()) : nullptr) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  return names;
}

bool is_own_folder(const std::string& path) {
  struct stat status{};
  // Under /tmp, another user may have put a link or a folder there first.
  return ::lstat(path.c_str(), &status) == 0 && status.st_uid == ::geteuid() &&
         ::stat(path.c_str(), &status) == 0 && status.st_uid == ::geteuid() &&
         S_ISDIR(status.st_mode);
}

void make_folder(const std::string& path) {
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) throw_errno("cannot create " + path);
}

Fd create_file(const std::string& path) {
  return Fd(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
}

/// Pads the record with spaces, so that its final version still fits if the disk fills up.
std::string padded(std::string text, size_t size) {
  text.resize(size - 1, ' ');
  return text + '\n';
}

bool replace_record(const std::string& path, const JobRecord& record) {
  constexpr size_t kBlock = 4096;
  const std::string text = encode_record(record);
  const size_t size = (text.size() + kBlock / 2) / kBlock * kBlock + kBlock;
  const std::string draft = path + ".new";
  Fd file = create_file(draft);
  // NFS reports a full disk only when the file is closed.
  if (file && write_all(file.get(), padded(text, size)) && ::close(file.release()) == 0 &&
      ::rename(draft.c_str(), path.c_str()) == 0) {
    return true;
  }
  const int error = errno;
  ::unlink(draft.c_str());
  errno = error;
  return false;
}

void overwrite_record(const std::string& path, JobRecord record) {
  const Fd file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) return;
  const auto room = static_cast<size_t>(status.st_size);
  while (encode_record(record).size() >= room) {
    if (record.failure.empty() && record.hosts.empty()) return;
    if (record.failure.size() >= join(record.hosts, ",").size()) {
      record.failure.resize(record.failure.size() * 3 / 4);
    } else {
      record.hosts.resize(record.hosts.size() * 3 / 4);
    }
  }
  write_all(file.get(), padded(encode_record(record), room));
}

/// Opening the file makes NFS ask the server, where stat() may answer from its cache.
std::optional<struct stat> fresh_status(const Fd& file) {
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) return std::nullopt;
  return status;
}

JobState state_without_status(const LauncherProcess& launcher, double last_seen) {
  if (launcher.is_local()) return launcher.is_alive() ? JobState::kRunning : JobState::kKilled;
  if (lost_in_reboot(launcher, last_seen)) return JobState::kRebooted;
  return wall_time() - last_seen > kSilenceSeconds ? JobState::kSilent : JobState::kRunning;
}

}  // namespace

RecordRoots RecordRoots::from(const std::map<std::string, std::string>& environment) {
  const auto folder = [&](const char* name) -> std::string {
    const auto found = environment.find(name);
    return found != environment.end() && found->second.starts_with('/') ? found->second : "";
  };
  RecordRoots roots;
  if (const std::string state = folder("XDG_STATE_HOME"); !state.empty()) {
    roots = {state + "/hvdrun/jobs", ""};
  } else if (const std::string home = folder("HOME"); !home.empty()) {
    roots = {home + "/.local/state/hvdrun/jobs", home};
  }
  const std::string temporary = folder("TMPDIR");
  roots.fallback =
      sformat("{}/hvdrun-jobs-{}", temporary.empty() ? "/tmp" : temporary, ::geteuid());
  return roots;
}

void create_usual_root(const RecordRoots& roots) {
  const std::string& path = roots.usual;
  if (path.empty()) throw Error("neither HOME nor XDG_STATE_HOME names a folder");
  if (::access(path.c_str(), F_OK) == 0) return;
  // Under sudo, folders of root's in the user's home would lock the user out.
  struct stat home{};
  if (::geteuid() == 0 && ::stat(roots.base.c_str(), &home) == 0 && home.st_uid != 0) {
    throw Error(roots.base + " belongs to another user");
  }
  for (size_t end = roots.base.size(); end != std::string::npos;) {
    end = path.find('/', end + 1);
    make_folder(path.substr(0, end));
  }
}

JobFolder JobFolder::create(const std::string& root, const JobRecord& record) {
  make_folder(root);
  if (!is_own_folder(root)) throw Error(root + " is not a folder of this user");
  JobFolder folder(root + "/" + record.id);
  make_folder(folder.path_);
  if (create_file(folder.path_ + kHeartbeatFile) &&
      replace_record(folder.path_ + kRecordFile, record)) {
    return folder;
  }
  const int error = errno;
  folder.remove();
  throw_errno("cannot write in " + root, error);
}

std::vector<JobFolder> JobFolder::list(const std::string& root) {
  std::vector<JobFolder> folders;
  if (!is_own_folder(root)) return folders;
  for (const std::string& name : names_in(root)) {
    if (is_job_id(name)) folders.emplace_back(root + "/" + name);
  }
  return folders;
}

void JobFolder::save(const JobRecord& record) const {
  const std::string path = path_ + kRecordFile;
  if (!replace_record(path, record)) overwrite_record(path, record);
}

StopRequest JobFolder::beat() const {
  const Fd file(::open((path_ + kHeartbeatFile).c_str(), O_WRONLY | O_CLOEXEC));
  const auto status = fresh_status(file);
  if (!status) return StopRequest::kNone;
  ::futimens(file.get(), nullptr);
  return status->st_size <= static_cast<off_t>(StopRequest::kKill)
             ? static_cast<StopRequest>(status->st_size)
             : StopRequest::kNone;
}

void JobFolder::request(StopRequest request) const {
  const std::string path = path_ + kHeartbeatFile;
  const Fd file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
  const auto before = fresh_status(file);
  // The request is stored as the file's size, which works even on a full disk.
  if (!before || ::ftruncate(file.get(), static_cast<off_t>(request)) != 0) {
    throw_errno("cannot write " + path);
  }
  // Restore the file's times, so that the request is not mistaken for a heartbeat.
  const timespec times[] = {before->st_atim, before->st_mtim};
  ::futimens(file.get(), times);
}

std::optional<JobRecord> JobFolder::read_record() const {
  const std::string path = path_ + kRecordFile;
  const auto text = read_file(path, size_t{16} << 20);
  return text ? decode_record(*text, path) : std::nullopt;
}

std::optional<FoundJob> JobFolder::read() const {
  auto record = read_record();
  if (record && !record->ended) {
    const auto heartbeat =
        fresh_status(Fd(::open((path_ + kHeartbeatFile).c_str(), O_RDONLY | O_CLOEXEC)));
    const double last_seen =
        std::max(record->launched, heartbeat ? static_cast<double>(heartbeat->st_mtime) : 0);
    const JobState state = state_without_status(record->launcher, last_seen);
    // The launcher may have saved its status and exited since the first reading.
    if (state != JobState::kRunning) record = read_record();
    if (record && !record->ended) return FoundJob{*this, std::move(*record), state, last_seen};
  }
  if (!record) return std::nullopt;
  return FoundJob{*this, *record, JobState::kEnded, *record->ended};
}

std::string JobFolder::segment_path(int64_t number) const {
  return sformat("{}/{}{}", path_, kSegmentPrefix, number);
}

std::vector<int64_t> JobFolder::segments() const {
  std::vector<int64_t> numbers;
  for (const std::string& name : names_in(path_)) {
    if (!name.starts_with(kSegmentPrefix)) continue;
    if (const auto number = parse_integer(name.substr(kSegmentPrefix.size()))) {
      numbers.push_back(*number);
    }
  }
  std::ranges::sort(numbers);
  return numbers;
}

void JobFolder::remove() const {
  for (const int64_t number : segments()) ::unlink(segment_path(number).c_str());
  for (const std::string& name :
       {std::string(kRecordFile), kRecordFile + std::string(".new"), std::string(kHeartbeatFile)}) {
    ::unlink((path_ + name).c_str());
  }
  ::rmdir(path_.c_str());
}

std::string describe_loss(const FoundJob& job) {
  const LauncherProcess& process = job.record.launcher;
  const std::string launcher =
      sformat("its launcher, process {} on {},", process.pid, process.host);
  if (job.state == JobState::kKilled) return launcher + " was killed and left no status";
  if (job.state == JobState::kRebooted) return launcher + " ended when that machine was restarted";
  return sformat(
      "{} has given no sign of life for {:.0f} s; it is suspended or was killed, or "
      "that machine is down",
      launcher, wall_time() - job.last_seen);
}

}  // namespace hvdrun::record
