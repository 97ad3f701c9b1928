#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/wire.h"
#include "launcher/protocol/environment.h"

/// What differs between MPI implementations. No I/O.
namespace hvdrun::mpi {

enum class Flavor : uint8_t { kOpenMpi, kMpich, kIntel };

/// From the output of `mpirun --version`.
std::optional<Flavor> parse_flavor(std::string_view version);

struct HostSlots {
  std::string address;
  int slots = 0;
  HVDRUN_WIRE_FIELDS(address, slots)
};

/// One host's place in the network.
struct Network {
  std::string address;
  std::string interface;
  int low_port = 0;  ///< 0 for any port.
  int high_port = 0;
  bool tcp_only = false;
  HVDRUN_WIRE_FIELDS(address, interface, low_port, high_port, tcp_only)
};

struct Launch {
  std::vector<HostSlots> hosts;           ///< mpirun runs on the first.
  std::vector<std::string> binding_args;  ///< In place of ours, if any.
  std::vector<std::string> user_args;
  std::string remote_shell;  ///< The program that mpirun calls instead of ssh.
  std::string machine_file;  ///< Holds host_list(), an entry on each line.
  std::vector<std::string> program;
};

/// "address:slots" for each host.
std::string host_list(const std::vector<HostSlots>& hosts, std::string_view separator);

/// The shell command to run for the words that mpirun gave to its remote shell.
std::string daemon_command(std::vector<std::string> words, const Network& first_host);

/// What follows `mpirun`.
std::vector<std::string> mpirun_arguments(Flavor flavor, const Launch& launch);

/// Adds what mpirun and its daemons need on this host to `environment`, and removes what would
/// send them to a scheduler or a hostfile.
void configure_daemon(Flavor flavor, const Network& network, protocol::Environment& environment);

/// Adds what holds a rank's MPI library to the network, except where the user has chosen.
void configure_rank(Flavor flavor, const Network& network, protocol::Environment& environment);

/// Open MPI and its child both set the child's process group, and it warns if the child was first.
/// This removes those lines from its output.
void drop_harmless_warning(std::string& bytes);

/// The rank that mpirun gave to a process with this environment.
std::optional<int> rank_of(const protocol::Environment& environment);

}  // namespace hvdrun::mpi
