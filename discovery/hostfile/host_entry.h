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
  /// Whether the entry excludes its hosts, as Open MPI's "^host" does.
  bool excludes = false;
  /// Warnings about parts of the entry that were accepted but may not do what the user expects.
  std::vector<std::string> warnings;
};

/// Throws InputError. The caller must add the file and line, or the flag, to the message.
HostEntry parse_host_entry(std::string_view text);

}  // namespace hvdrun::discovery
