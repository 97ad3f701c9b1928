#pragma once

#include <string>
#include <vector>

#include "launcher/agent/sync/exchange.h"
#include "launcher/agent/sync/store.h"

namespace hvdrun::sync {

/// How a copy differs from its record.
struct Changes {
  enum class State : uint8_t {
    kGone,     ///< Or replaced by something in `written`.
    kTouched,  ///< Its content is the same, but maybe not its mode or time.
    kIntact,
  };

  std::vector<State> states;        ///< One for each entry of the record.
  std::vector<Entry> written;       ///< With parents first, and without `content`.
  std::vector<std::string> caches;  ///< Python's.
};

enum class Search { kWhole, kUntilWritten };

/// Links are not followed, so an entry that is not gone lies below real folders of the copy.
Changes find_changes(const std::string& copy, const Record& record, Search search,
                     Exchange& exchange);

/// Removes what the record lists and ranks have not changed, and the copy itself if that is all.
void remove_unchanged(const std::string& copy, const Record& record, Exchange& exchange);

}  // namespace hvdrun::sync
