#include "launcher/agent/sync/receiving.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <map>
#include <set>
#include <thread>
#include <unordered_map>

#include "base/format.h"
#include "launcher/agent/sync/changes.h"
#include "launcher/protocol/sync/compression.h"
#include "launcher/protocol/sync/digest.h"
#include "launcher/protocol/token.h"

namespace hvdrun::sync {
namespace {

using Kind = Entry::Kind;
using Lock = Store::Lock;
using State = Changes::State;

constexpr size_t kLongestManifest = size_t{1} << 30;
// How many earlier copies are searched for file contents, and how many are kept whole, per project
// and in total.
constexpr int kCopiesSearched = 3;
constexpr int kKeptPerProject = 2;
constexpr int kKeptInAll = 8;

void wait_for_lock(Store& store, const std::string& name, Lock kind, Exchange& exchange) {
  while (!store.try_lock(name, kind)) {
    exchange.keep_alive();
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

void move_path(const std::string& from, const std::string& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) throw_errno(sformat("cannot move {}", from));
}

/// Makes a copy in the project's incoming folder, whose lock the caller holds.
class Assembly {
 public:
  Assembly(Store& store, const Offer& offer, Exchange& exchange)
      : store_(store),
        offer_(offer),
        exchange_(exchange),
        work_(store.incoming(offer.project)),
        tree_(work_ + "/tree") {}
  ~Assembly() { remove_tree(work_); }
  Assembly(const Assembly&) = delete;
  Assembly& operator=(const Assembly&) = delete;

  Record make(const CopyName& copy) {
    const std::optional<CopyName> former = find_free_copy();
    record_.id = protocol::make_token();
    record_.version = offer_.version;
    if (former && old_.version == offer_.version &&
        std::ranges::count(changes_.states, State::kIntact) == std::ssize(old_.entries)) {
      record_.entries = std::move(old_.entries);
      record_.stamps = std::move(old_.stamps);
      store_.hand_over(*former, copy, record_.id);
    } else {
      take_tree_of(former);
      fetch_manifest();
      fill(clear_what_differs());
      if (store_.is_on_own_disk()) stamp_folders();
      store_.write(copy, record_);
      move_path(tree_, store_.path_of(copy));
    }
    if (former) store_.unlock(former->name);
    return std::move(record_);
  }

 private:
  /// An earlier copy that no job uses and no rank has written to. It stays locked.
  std::optional<CopyName> find_free_copy() {
    for (const CopyName& copy : store_.copies()) {
      if (copy.project != offer_.project || std::ssize(others_) == kCopiesSearched) continue;
      const bool is_free = store_.try_lock(copy.name, Lock::kExclusive);
      std::optional<Record> record = store_.read(copy);
      const std::string path = store_.path_of(copy);
      if (is_free && record) {
        Changes changes = find_changes(path, *record, Search::kUntilWritten, exchange_);
        if (changes.written.empty()) {
          old_ = std::move(*record);
          changes_ = std::move(changes);
          return copy;
        }
      }
      if (record) others_.emplace_back(path, std::move(*record));
      if (is_free) store_.unlock(copy.name);
    }
    return std::nullopt;
  }

  /// Without a former copy, the tree starts empty.
  void take_tree_of(const std::optional<CopyName>& former) {
    remove_tree(work_);
    if (::mkdir(work_.c_str(), 0700) != 0) throw_errno("cannot create " + work_);
    if (former) {
      move_path(store_.path_of(*former), tree_);
      store_.forget(*former);
    } else if (::mkdir(tree_.c_str(), 0700) != 0) {
      throw_errno("cannot create " + tree_);
    }
  }

  void fetch_manifest() {
    exchange_.send(NeedManifest{});
    record_.entries = wire::decode<std::vector<Entry>>(
        decompress(exchange_.receive<Manifest>().entries, kLongestManifest));
    require_plain_tree(record_.entries);
    record_.stamps.resize(record_.entries.size());
  }

  /// Returns which of the new entries are in place already.
  std::vector<bool> clear_what_differs() {
    std::vector<bool> present(record_.entries.size());
    std::unordered_map<std::string_view, size_t> places;
    for (const Entry& entry : record_.entries) places.emplace(entry.path, places.size());
    std::vector<size_t> stale;
    std::set<std::string_view> changed_folders;
    for (size_t old = 0; old < old_.entries.size(); ++old) {
      const Entry& entry = old_.entries[old];
      const auto place = places.find(entry.path);
      const Entry* const wanted = place == places.end() ? nullptr : &record_.entries[place->second];
      const State state = changes_.states[old];
      const bool is_folder = entry.kind == Kind::kFolder && state != State::kGone;
      if (is_folder) ::chmod(joined(tree_, entry.path).c_str(), mode_of(wanted ? *wanted : entry));
      if (wanted && (is_folder ? wanted->kind == Kind::kFolder
                               : state == State::kIntact && *wanted == entry)) {
        present[place->second] = true;
        if (!is_folder) record_.stamps[place->second] = old_.stamps[old];
        continue;
      }
      changed_folders.insert({parent_of(entry.path), entry.path});
      if (state != State::kGone) stale.push_back(old);
    }
    // Python would treat stale byte code as current if the source changed within one second.
    for (const std::string& cache : changes_.caches) {
      if (changed_folders.contains(parent_of(cache))) remove_tree(joined(tree_, cache));
    }
    for (auto old = stale.rbegin(); old != stale.rend(); ++old) {
      exchange_.keep_alive();
      const Entry& entry = old_.entries[*old];
      const std::string aside = sformat("{}/{}", work_, *old);
      move_path(joined(tree_, entry.path), aside);
      if (entry.kind == Kind::kFile) sources_.emplace(entry.content, aside);
    }
    return present;
  }

  static mode_t mode_of(const Entry& folder) { return (folder.mode & 0777) | S_IRWXU; }

  void fill(const std::vector<bool>& present) {
    for (const auto& [path, record] : others_) {
      for (const Entry& entry : record.entries) {
        if (entry.kind == Kind::kFile) sources_.emplace(entry.content, joined(path, entry.path));
      }
    }
    Wanted wanted;
    std::vector<const Entry*> links;
    for (uint32_t place = 0; place < present.size(); ++place) {
      if (present[place]) continue;
      exchange_.keep_alive();
      const Entry& entry = record_.entries[place];
      if (entry.kind == Kind::kLink) {
        links.push_back(&entry);
      } else if (entry.kind == Kind::kFolder) {
        const std::string path = joined(tree_, entry.path);
        if (::mkdir(path.c_str(), 0700) != 0) throw_errno("cannot create " + path);
        ::chmod(path.c_str(), mode_of(entry));
      } else if (!copy_locally(place)) {
        wanted.files.push_back(place);
      }
    }
    if (!wanted.files.empty()) exchange_.send(wanted);
    for (const uint32_t place : wanted.files) download(place);
    for (const Entry* link : links) {
      const std::string path = joined(tree_, link->path);
      if (::symlink(link->content.c_str(), path.c_str()) != 0) throw_errno("cannot create " + path);
    }
  }

  void stamp_folders() {
    // File times are coarse, so backdate the folders to make an immediate change detectable.
    const timespec earlier[] = {{0, UTIME_OMIT}, {std::time(nullptr) - 2, 0}};
    for (size_t place = 0; place < record_.entries.size(); ++place) {
      if (record_.entries[place].kind != Kind::kFolder) continue;
      exchange_.keep_alive();
      const std::string path = joined(tree_, record_.entries[place].path);
      struct stat status{};
      if (!exists(joined(path, kPythonCache)) &&
          ::utimensat(AT_FDCWD, path.c_str(), earlier, 0) == 0 &&
          ::lstat(path.c_str(), &status) == 0) {
        record_.stamps[place] = Stamp::of(status);
      }
    }
  }

  /// Copies the file from a local source. The digest check detects a source that a rank has changed
  /// or is changing.
  bool copy_locally(size_t place) {
    const Entry& entry = record_.entries[place];
    const auto [first, last] = sources_.equal_range(entry.content);
    return std::any_of(first, last, [&](const auto& source) {
      struct stat status{};
      if (::stat(source.second.c_str(), &status) != 0) return false;
      return static_cast<uint64_t>(status.st_size) == entry.size &&
             write_file(place, [&](const Sink& sink) { read_in_parts(source.second, sink); });
    });
  }

  void download(size_t place) {
    const Entry& entry = record_.entries[place];
    const bool is_intact = write_file(place, [&](const Sink& sink) {
      for (uint64_t left = entry.size; left > 0;) {
        if (unread_.empty()) {
          block_ = decompress(exchange_.receive<Block>().bytes, kBlockBytes);
          unread_ = block_;
          exchange_.send(Taken{});
        }
        const std::string_view part = unread_.substr(0, left);
        sink(part);
        unread_.remove_prefix(part.size());
        left -= part.size();
      }
    });
    if (!is_intact) throw Error(entry.path + " was damaged on its way");
  }

  using Sink = std::function<void(std::string_view)>;

  /// Leaves no file, and returns false, if `produce` did not give the entry's content.
  bool write_file(size_t place, const std::function<void(const Sink&)>& produce) {
    const Entry& entry = record_.entries[place];
    const std::string path = joined(tree_, entry.path);
    Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file) throw_errno("cannot create " + path);
    Digest digest;
    produce([&](std::string_view part) {
      digest.add(part);
      if (!write_all(file.get(), part)) throw_errno("cannot write " + path);
      exchange_.keep_alive();
    });
    if (digest.value() != entry.content) {
      ::unlink(path.c_str());
      return false;
    }
    set_mode_and_time(file.get(), entry);
    struct stat status{};
    if (::fstat(file.get(), &status) != 0 || ::close(file.release()) != 0) {
      throw_errno("cannot write " + path);
    }
    record_.stamps[place] = Stamp::of(status);
    return true;
  }

  Store& store_;
  const Offer& offer_;
  Exchange& exchange_;
  const std::string work_;
  const std::string tree_;

  /// The record of the earlier copy that is being reused, if any.
  Record old_;
  Changes changes_;
  std::vector<std::pair<std::string, Record>> others_;  ///< Earlier copies, with their paths.
  std::unordered_multimap<std::string, std::string> sources_;  ///< Paths, by digest.

  Record record_;
  std::string block_;
  std::string_view unread_;
};

}  // namespace

void require_plain_tree(const std::vector<Entry>& entries) {
  std::unordered_map<std::string_view, Kind> kinds{{"", Kind::kFolder}};
  for (const Entry& entry : entries) {
    const auto parent = kinds.find(parent_of(entry.path));
    if (!is_plain_path(entry.path) || entry.kind >= Kind::kOther || parent == kinds.end() ||
        parent->second != Kind::kFolder || !kinds.emplace(entry.path, entry.kind).second) {
      throw wire::Malformed();
    }
  }
}

Copy receive_copy(Store& store, const Offer& offer, Exchange& exchange) {
  for (const std::string& name : {offer.project, offer.name}) {
    if (!is_plain_path(name) || name.starts_with('.') || name.find('/') != std::string::npos) {
      throw wire::Malformed();
    }
  }
  wait_for_lock(store, offer.project, Lock::kExclusive, exchange);
  for (CopyName copy{offer.project, offer.name};; copy.name += "+") {
    wait_for_lock(store, copy.name, Lock::kShared, exchange);
    const std::string path = store.path_of(copy);
    // Another agent of this job may have made it: in an earlier attempt, or on a host with the same
    // home. Without a record, that copy has been pruned since.
    const bool is_new = !exists(path);
    std::optional<Record> record =
        is_new ? Assembly(store, offer, exchange).make(copy) : store.read(copy);
    if (!record) continue;
    WriteWatch watch = is_new && store.is_on_own_disk() ? WriteWatch(path, *record) : WriteWatch();
    store.unlock(offer.project);
    return {path, std::move(*record), std::move(watch)};
  }
}

void prune(Store& store, const Copy& own, Exchange& exchange) {
  std::map<std::string, int> per_project;
  int kept = 0;
  for (const CopyName& copy : store.copies()) {
    if (++per_project[copy.project] <= kKeptPerProject && ++kept <= kKeptInAll) continue;
    const std::string path = store.path_of(copy);
    if (path == own.path || !store.try_lock(copy.name, Lock::kExclusive)) continue;
    if (const auto record = store.read(copy)) remove_unchanged(path, *record, exchange);
    store.forget(copy);
    store.unlock(copy.name);
  }
  // An agent that was killed may have left half a copy.
  for (const auto& [project, status] : list_folder(store.incoming())) {
    if (!store.try_lock(project, Lock::kExclusive)) continue;
    remove_tree(store.incoming(project));
    store.unlock(project);
  }
}

}  // namespace hvdrun::sync
