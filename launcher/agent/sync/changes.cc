#include "launcher/agent/sync/changes.h"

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
    for (const Entry& entry : record.entries) places_.emplace(entry.path, places_.size());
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
      if (search_ == Search::kUntilWritten && !changes_.written.empty()) return;
      exchange_.keep_alive();
      const Entry found = entry_for(joined(folder, name), status);
      if (found.kind == Kind::kFolder && name == kPythonCache) {
        changes_.caches.push_back(found.path);
        continue;
      }
      const auto place = places_.find(found.path);
      const State state =
          place == places_.end() ? State::kGone : state_of(place->second, found, status);
      if (state == State::kGone) {
        changes_.written.push_back(found);
      } else {
        changes_.states[place->second] = state;
      }
      if (found.kind == Kind::kFolder) visit(found.path);
    }
  }

  State state_of(size_t place, const Entry& found, const struct stat& status) {
    const Entry& sent = record_.entries[place];
    if (found.kind != sent.kind || found.size != sent.size) return State::kGone;
    if (found.kind == Kind::kFolder) {
      return (status.st_mode & 0777) == sent.mode ? State::kIntact : State::kTouched;
    }
    if (found.kind == Kind::kLink) {
      return link_target(joined(copy_, found.path)) == sent.content ? State::kIntact : State::kGone;
    }
    if (Stamp::of(status) == record_.stamps[place]) return State::kIntact;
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
