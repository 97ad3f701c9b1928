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

/// The address, interface and ports that MPI uses on one host.
struct Network {
  std::string address;
  std::string interface;
  int low_port = 0;  ///< 0 for any port.
  int high_port = 0;
  bool tcp_only = false;
  HVDRUN_WIRE_FIELDS(address, interface, low_port, high_port, tcp_only)
};

struct Launch {
  std::vector<HostSlots> hosts;           ///< mpirun runs on the first host.
  std::vector<std::string> binding_args;  ///< If given, these replace hvdrun's default binding.
  std::vector<std::string> user_args;
  std::string remote_shell;  ///< The program that mpirun calls instead of ssh.
  std::string machine_file;  ///< The path of a file with one host_list() entry per line.
  std::vector<std::string> program;
};

/// "address:slots" for each host.
std::string host_list(const std::vector<HostSlots>& hosts, std::string_view separator);

/// The shell command to run for the words that mpirun gave to its remote shell.
std::string daemon_command(std::vector<std::string> words, const Network& first_host);

/// Returns mpirun's arguments, without the program name.
std::vector<std::string> mpirun_arguments(Flavor flavor, const Launch& launch);

/// Adds to `environment` the variables that mpirun and its daemons need on this host, and removes
/// those that would make them use a scheduler or a hostfile.
void configure_daemon(Flavor flavor, const Network& network, protocol::Environment& environment);

/// Adds the variables that restrict a rank's MPI library to `network`. The user's own settings are
/// kept.
void configure_rank(Flavor flavor, const Network& network, protocol::Environment& environment);

/// Removes Open MPI's setpgid warnings from `bytes`. Open MPI and its child both set the child's
/// process group, and Open MPI warns if the child did so first.
void drop_harmless_warning(std::string& bytes);

/// The rank that mpirun gave to a process with this environment.
std::optional<int> rank_of(const protocol::Environment& environment);

}  // namespace hvdrun::mpi
