#pragma once

#include <string>
#include <vector>

#include "launcher/agent/sync/exchange.h"
#include "launcher/agent/sync/store.h"

namespace hvdrun::sync {

/// How a copy differs from its record.
struct Changes {
  enum class State : uint8_t {
    kGone,     ///< Removed, or replaced by an entry in `written`.
    kTouched,  ///< The content is unchanged, but the mode or time may differ.
    kIntact,
  };

  std::vector<State> states;        ///< One for each entry of the record.
  std::vector<Entry> written;       ///< New or changed entries, parents first, without `content`.
  std::vector<std::string> caches;  ///< The paths of __pycache__ folders.
};

enum class Search { kWhole, kUntilWritten };

/// Compares the copy with its record. Symbolic links are not followed, so the path of an entry that
/// is not kGone passes only through real folders of the copy.
Changes find_changes(const std::string& copy, const Record& record, Search search,
                     Exchange& exchange);

/// Removes the recorded entries that ranks have not changed, and the copy's folder if it is then
/// empty.
void remove_unchanged(const std::string& copy, const Record& record, Exchange& exchange);

}  // namespace hvdrun::sync
