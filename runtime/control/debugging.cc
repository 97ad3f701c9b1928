#include "runtime/control/debugging.h"

#include <unistd.h>

#include <atomic>

#include "contract/debugging.h"
#include "runtime/settings/environment.h"

namespace hvdrun::runtime {
namespace {

std::atomic<TimePoint> last_found{TimePoint::min()};

// Read at library load, before any thread of ours could race with the program's setenv(). It is
// never destroyed, since waits also run in exit handlers.
const std::string& marker = *new std::string(variable(contract::kDebugMarkerVariable).value_or(""));

}  // namespace

bool is_being_debugged() {
  if (marker.empty() || ::access(marker.c_str(), F_OK) != 0) return false;
  last_found = Clock::now();
  return true;
}

TimePoint last_debugged() {
  is_being_debugged();
  return last_found;
}

}  // namespace hvdrun::runtime
