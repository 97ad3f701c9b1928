#include "launcher/agent/sync/changes.h"

#include <fcntl.h>
#include <unistd.h>

#include <unordered_map>

#include "launcher/protocol/sync/digest.h"

namespace hvdrun::sync {
namespace {

using Kind = Entry::Kind;
using State = Changes::State;

class Comparison {
 public:
  Comparison(const std::string& copy, const Record& record, Search search, Exchange& exchange)
      : copy_(copy), record_(record), search_(search), exchange_(exchange) {
    places_.reserve(record.entries.size());
    children_.resize(record.entries.size());
    for (size_t place = 0; place < record.entries.size(); ++place) {
      const std::string& path = record.entries[place].path;
      places_.emplace(path, place);
      const auto parent = places_.find(parent_of(path));
      if (parent != places_.end()) children_[parent->second].push_back(place);
    }
    changes_.states.resize(record.entries.size(), State::kGone);
  }

  Changes run() && {
    struct stat status{};
    if (::lstat(copy_.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) {
      changes_.written.push_back({.kind = Kind::kOther});
    } else {
      visit("");
    }
    return std::move(changes_);
  }

 private:
  void visit(const std::string& folder) {
    std::vector<Listed> listed;
    try {
      listed = list_folder(joined(copy_, folder));
    } catch (const Error&) {
      changes_.written.push_back({.path = folder, .kind = Kind::kOther});  // It may hold anything.
    }
    for (const auto& [name, status] : listed) {
      std::string path = joined(folder, name);
      if (S_ISDIR(status.st_mode) && name == kPythonCache) {
        changes_.caches.push_back(std::move(path));
      } else {
        const auto place = places_.find(path);
        compare_entry(path, status,
                      place == places_.end() ? std::nullopt : std::optional(place->second));
      }
    }
  }

  /// Visits a folder's recorded entries without listing it. Use it when the folder's stamp shows
  /// that its names have not changed.
  void visit_recorded(size_t folder) {
    const std::string& path = record_.entries[folder].path;
    const Fd open(::open(joined(copy_, path).c_str(), O_PATH | O_CLOEXEC));
    if (!open) return visit(path);
    for (const size_t child : children_[folder]) {
      const std::string& name = record_.entries[child].path;
      struct stat status{};
      if (::fstatat(open.get(), &name[path.size() + 1], &status, AT_SYMLINK_NOFOLLOW) == 0) {
        compare_entry(name, status, child);
      }
    }
  }

  void compare_entry(const std::string& path, const struct stat& status,
                     std::optional<size_t> place) {
    if (search_ == Search::kUntilWritten && !changes_.written.empty()) return;
    exchange_.keep_alive();
    const bool has_stamp = place && Stamp::of(status) == record_.stamps[*place];
    const State state = !place                                 ? State::kGone
                        : has_stamp && S_ISREG(status.st_mode) ? State::kIntact
                                                               : state_of(*place, path, status);
    if (state == State::kGone) {
      changes_.written.push_back(entry_for(path, status));
    } else {
      changes_.states[*place] = state;
    }
    if (S_ISDIR(status.st_mode)) has_stamp ? visit_recorded(*place) : visit(path);
  }

  State state_of(size_t place, const std::string& path, const struct stat& status) {
    const Entry found = entry_for(path, status);
    const Entry& sent = record_.entries[place];
    if (found.kind != sent.kind || found.size != sent.size) return State::kGone;
    if (found.kind == Kind::kFolder) {
      return (status.st_mode & 0777) == sent.mode ? State::kIntact : State::kTouched;
    }
    if (found.kind == Kind::kLink) {
      return link_target(joined(copy_, found.path)) == sent.content ? State::kIntact : State::kGone;
    }
    Digest digest;
    const bool is_read = read_in_parts(joined(copy_, found.path), [&](std::string_view part) {
      digest.add(part);
      exchange_.keep_alive();
    });
    return is_read && digest.value() == sent.content ? State::kTouched : State::kGone;
  }

  const std::string& copy_;
  const Record& record_;
  Search search_;
  Exchange& exchange_;
  std::unordered_map<std::string_view, size_t> places_;
  std::vector<std::vector<size_t>> children_;  ///< Indexed by the folder's index in the record.
  Changes changes_;
};

}  // namespace

Changes find_changes(const std::string& copy, const Record& record, Search search,
                     Exchange& exchange) {
  return Comparison(copy, record, search, exchange).run();
}

void remove_unchanged(const std::string& copy, const Record& record, Exchange& exchange) {
  const Changes changes = find_changes(copy, record, Search::kWhole, exchange);
  for (const std::string& cache : changes.caches) remove_tree(joined(copy, cache));
  for (size_t place = record.entries.size(); place-- > 0;) {
    if (changes.states[place] == State::kGone) continue;
    exchange.keep_alive();
    const Entry& entry = record.entries[place];
    (entry.kind == Kind::kFolder ? ::rmdir : ::unlink)(joined(copy, entry.path).c_str());
  }
  ::rmdir(copy.c_str());
}

}  // namespace hvdrun::sync
