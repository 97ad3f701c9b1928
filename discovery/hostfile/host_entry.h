#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "discovery/hostfile/host.h"

namespace hvdrun::discovery {

/// One line of a hostfile without its comment, or one item of -H, in any dialect:
///
///     [^][user@]names[:slots[:interface]] [slots] [key=value]...
struct HostEntry {
  std::vector<Host> hosts;
  /// Open MPI's "^host".
  bool excludes = false;
  /// What was accepted but may not do what its writer expects.
  std::vector<std::string> warnings;
};

/// Throws InputError, with no place in the message.
HostEntry parse_host_entry(std::string_view text);

}  // namespace hvdrun::discovery
