#pragma once

#include <cstddef>

#include "base/wire.h"

namespace hvdrun::runtime {

/// list[index], where a rank's message has given the index or the list. Throws wire::Malformed if
/// there is no such element, since a rank checks its own operations before it submits them.
template <typename List>
auto& checked_at(List& list, size_t index) {
  if (index >= list.size()) throw wire::Malformed();
  return list[index];
}

}  // namespace hvdrun::runtime
