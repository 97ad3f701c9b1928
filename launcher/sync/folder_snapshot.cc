#include "launcher/sync/folder_snapshot.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/clock.h"
#include "base/format.h"
#include "base/plain_text.h"
#include "base/text.h"
#include "launcher/protocol/sync/compression.h"
#include "launcher/protocol/sync/digest.h"
#include "launcher/spec/sync_options.h"
#include "launcher/sync/ignore_rules.h"

namespace hvdrun::sync {
namespace {

namespace fs = std::filesystem;
using Kind = Entry::Kind;
using launcher::size_text;

// Each entry counts as at least this many bytes, so that very many empty files reach the limit too.
constexpr uint64_t kLeastCost = 1024;
// How long the search for the biggest files goes on, once the folder is known to be too large.
constexpr Duration kSearchTime = std::chrono::seconds(2);
// Other files, such as logs and JSON, may have been written by the ranks themselves.
constexpr std::string_view kCodeSuffixes[] = {".py",  ".sh",  ".yaml", ".yml", ".toml",
                                              ".cfg", ".ini", ".gin",  ".so"};
constexpr size_t kBiggestShown = 5;
constexpr char kHowToLeaveOut[] = "List what the job does not need in .hvdrunignore";

/// .ssh and .hvdrun hold keys, and are present when the synced folder is a home folder.
bool is_never_sent(std::string_view name) {
  return name == ".git" || name == ".ssh" || name == ".hvdrun" || name == kPythonCache ||
         name.starts_with(kMarkerPrefix);
}

/// Finds what is to be sent, without reading it.
class Walk {
 public:
  /// `root` has no link in it.
  Walk(const std::string& root, uint64_t limit) : root_(root), limit_(limit) {
    visit("", IgnoreRules::for_root(root));
  }

  std::vector<Entry> entries;
  uint64_t bytes = 0;
  bool is_cut_short = false;

 private:
  void visit(const std::string& folder, const IgnoreRules& rules) {
    for (const auto& [name, status] : list_folder(joined(root_, folder))) {
      is_cut_short = bytes > limit_ && Clock::now() > search_until_;
      if (is_cut_short) return;
      const Entry entry = entry_for(joined(folder, name), status);
      const std::string path = joined(root_, entry.path);
      const bool is_folder = entry.kind == Kind::kFolder;
      if (entry.kind == Kind::kOther || is_never_sent(name) || rules.ignores(path, is_folder)) {
        continue;
      }
      entries.push_back(entry);
      bytes += std::max(entry.size, kLeastCost);
      if (is_folder) visit(entry.path, rules.for_child(path));
    }
  }

  const std::string& root_;
  uint64_t limit_;
  TimePoint search_until_ = Clock::now() + kSearchTime;
};

std::string biggest_of(const std::map<std::string, uint64_t>& sizes) {
  std::vector<std::pair<uint64_t, std::string>> biggest;
  biggest.reserve(sizes.size());
  for (const auto& [path, size] : sizes) biggest.emplace_back(size, path);
  std::ranges::sort(biggest, std::greater());
  biggest.resize(std::min(biggest.size(), kBiggestShown));
  std::string text;
  for (const auto& [size, path] : biggest) {
    text += sformat("\n    {:>10}  {}", size_text(size), plain_text(path));
  }
  return text;
}

std::string too_large(const std::string& folder, const Walk& walk, uint64_t limit) {
  std::map<std::string, uint64_t> files;
  std::map<std::string, uint64_t> folders;
  for (const Entry& entry : walk.entries) {
    if (entry.kind == Kind::kFile) files[entry.path] = entry.size;
    const size_t slash = entry.path.find('/');
    if (slash == std::string::npos) continue;
    folders[entry.path.substr(0, slash + 1)] += std::max(entry.size, kLeastCost);
  }
  return sformat(
      "--sync would send {}{} in {} from {}, and its limit is {}\n  The biggest files:{}{}\n  {}, "
      "or raise --sync-limit.",
      walk.is_cut_short ? "over " : "", size_text(walk.bytes), count_of(files.size(), "file"),
      folder, size_text(limit), biggest_of(files),
      folders.empty() ? "" : "\n  The biggest folders:" + biggest_of(folders), kHowToLeaveOut);
}

/// A link keeps its meaning in the copy: a target inside the folder stays inside the copy, and a
/// target outside it keeps the path that it has on the launcher. `named` is another path of `root`.
std::string target_in_copy(const std::string& link, const std::string& root,
                           const std::string& named) {
  const fs::path target = link_target(joined(root, link));
  const fs::path parent = parent_of(link);
  if (target.is_relative() && *(parent / target).lexically_normal().begin() != "..") return target;
  const std::string absolute = (root / parent / target).lexically_normal();
  for (const std::string& top : {root, named}) {
    if (is_within(absolute, top)) return fs::path(absolute).lexically_relative(top / parent);
  }
  return target.is_absolute() ? target.string() : absolute;
}

}  // namespace

FolderSnapshot::FolderSnapshot(std::string folder, uint64_t limit) : folder_(std::move(folder)) {
  std::error_code error;
  const std::string root = fs::canonical(folder_, error);
  if (error) throw InputError(sformat("--sync cannot enter {}: {}", folder_, error.message()));
  const auto unreadable = [](const std::string& why) {
    return InputError(sformat("--sync {}\n  {}.", why, kHowToLeaveOut));
  };
  std::optional<Walk> walk;
  try {
    walk.emplace(root, limit);
  } catch (const InputError&) {
    throw;
  } catch (const Error& failure) {
    throw unreadable(failure.what());
  }
  if (walk->bytes > limit) throw InputError(too_large(folder_, *walk, limit));

  spool_.emplace(walk->bytes);
  for (Entry& entry : walk->entries) {
    const uint64_t offset = spool_->size();
    if (entry.kind == Kind::kLink) entry.content = target_in_copy(entry.path, root, folder_);
    if (entry.kind == Kind::kFile) {
      Digest digest;
      const std::string path = joined(root, entry.path);
      const bool is_read = read_in_parts(path, [&](std::string_view part) {
        digest.add(part);
        spool_->append(part);
      });
      if (!is_read && errno == ENOENT) continue;
      if (!is_read) throw unreadable(sformat("cannot read {}: {}", path, errno_text()));
      entry.size = spool_->size() - offset;
      entry.content = digest.value();
    }
    offsets_.push_back(offset);
    entries_.push_back(std::move(entry));
  }
  version_ = digest_of(wire::encode(entries_));
}

const std::string& FolderSnapshot::manifest() {
  if (manifest_.empty()) manifest_ = compress(wire::encode(entries_));
  return manifest_;
}

std::string FolderSnapshot::edited_code(const std::vector<std::string>& scripts) const {
  for (const Entry& entry : entries_) {
    const auto is_suffix = [&](std::string_view suffix) { return entry.path.ends_with(suffix); };
    const bool is_code = std::ranges::any_of(kCodeSuffixes, is_suffix) ||
                         std::ranges::find(scripts, entry.path) != scripts.end();
    if (entry.kind != Kind::kFile || !is_code) continue;
    if (digest_of_file(joined(folder_, entry.path)) != entry.content) return entry.path;
  }
  return "";
}

}  // namespace hvdrun::sync
