#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "discovery/hostfile/host.h"

namespace hvdrun::discovery {

/// The hosts of one source, each once, in the order of their first mention.
struct HostList {
  std::vector<Host> hosts;
  /// Where the hosts came from, for messages: a path, a flag or a variable.
  std::string source;
  /// Warnings for the user. Each starts with the location that it is about.
  std::vector<std::string> warnings;
};

/// Builds a HostList from entries, adding up the slots of repeated hosts. In a repeated host, each
/// entry without a count adds one slot. The same name with two different ports is two hosts.
class HostListBuilder {
 public:
  explicit HostListBuilder(std::string source) { list_.source = std::move(source); }

  /// Parses and adds one HostEntry. Throws an InputError that starts with `place`, the entry's
  /// location.
  void add(std::string_view entry, std::string_view place);

  /// Throws InputError if no host is left.
  HostList finish() &&;
  HostList finish_even_if_empty() &&;

 private:
  void add(Host host);

  HostList list_;
  std::map<std::pair<std::string, int>, size_t> positions_;
  std::set<std::string> excluded_;
  std::set<std::string> warned_;
  size_t mentions_ = 0;
};

/// Parses the value of -H, a comma-separated list of entries. Throws InputError.
HostList parse_host_list(std::string_view text, const std::string& source = "-H");

/// A hostfile of Horovod, Open MPI, MPICH, Intel MPI, DeepSpeed or a scheduler, in UTF-8. Throws
/// InputError that names the line.
HostList parse_hostfile(std::string_view bytes, const std::string& source);

/// Parses a discovery script's output as a hostfile, except that it may list no host, and that a
/// repeated line counts once, as in Horovod.
HostList parse_discovered_hosts(std::string_view bytes, const std::string& source);

HostList read_hostfile(const std::string& path);

}  // namespace hvdrun::discovery
