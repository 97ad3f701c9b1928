#include "launcher/protocol/mpi_flavor.h"

#include <algorithm>
#include <cstdlib>

#include "base/format.h"
#include "base/text.h"

namespace hvdrun::mpi {
namespace {

using protocol::Environment;
using Words = std::vector<std::string>;

void append(Words& words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
}

bool mentions(const Words& words, std::string_view part) {
  return std::ranges::any_of(words, [&](const auto& word) { return contains(word, part); });
}

bool has_variable(const Environment& environment, std::string_view part) {
  return std::ranges::any_of(environment,
                             [&](const auto& entry) { return contains(entry.first, part); });
}

/// Sets a parameter of the daemons for Open MPI 4 and for 5, which renamed it.
void set_daemon_parameter(Environment& environment, const std::string& name,
                          const std::string& value) {
  std::string renamed = name;
  if (name.starts_with("plm_rsh_")) renamed.replace(4, 3, "ssh");
  if (name.starts_with("orte_")) renamed.replace(0, 1, "p");
  environment.try_emplace("OMPI_MCA_" + name, value);
  environment.try_emplace("PRTE_MCA_" + renamed, value);
}

std::string port_range(const Network& network, char separator) {
  return sformat("{}{}{}", network.low_port, separator, network.high_port);
}

}  // namespace

std::optional<Flavor> parse_flavor(std::string_view version) {
  for (const char* name : {"Open MPI", "OpenRTE", "Spectrum MPI"}) {
    if (contains(version, name)) return Flavor::kOpenMpi;
  }
  if (contains(version, "Intel(R) MPI")) return Flavor::kIntel;
  if (contains(version, "HYDRA") || contains(version, "MPICH")) return Flavor::kMpich;
  return std::nullopt;
}

std::string host_list(const std::vector<HostSlots>& hosts, std::string_view separator) {
  Words entries;
  for (const auto& host : hosts) entries.push_back(sformat("{}:{}", host.address, host.slots));
  return join(entries, separator);
}

std::string daemon_command(Words words, const Network& first_host) {
  // Intel MPI's daemon would connect to the first host by a name that may not resolve.
  const auto upstream = std::ranges::find(words, "--upstream-host");
  if (words.end() - upstream > 1) upstream[1] = first_host.address;
  std::string command = join(words, " ");
  // Open MPI's daemon would detach, and its errors and exit status would be lost. Version 5 also
  // forces the first host's interface on all hosts.
  for (const std::string& unwanted :
       {std::string(" --daemonize"),
        sformat(" --prtemca prte_if_include \"{}\"", first_host.interface)}) {
    const size_t at = command.find(unwanted);
    if (at != std::string::npos) command.erase(at, unwanted.size());
  }
  return command;
}

Words mpirun_arguments(Flavor flavor, const Launch& launch) {
  int total = 0;
  for (const auto& host : launch.hosts) total += host.slots;
  const std::string list = host_list(launch.hosts, ",");
  const std::string& here = launch.hosts.front().address;

  Words words;
  if (flavor == Flavor::kOpenMpi) {
    // Pass the shell's bare name: each daemon looks for it on its own host, but never runs it.
    const std::string name = launch.remote_shell.substr(launch.remote_shell.rfind('/') + 1);
    words = {"--allow-run-as-root", "-H", list, "--mca", "plm_rsh_agent", name};
  } else if (flavor == Flavor::kMpich) {
    words = {"-launcher", "rsh", "-launcher-exec", launch.remote_shell, "-hosts", list};
  } else {
    words = {"-bootstrap", "rsh", "-bootstrap-exec", launch.remote_shell};
    append(words, {"-machinefile", launch.machine_file});  // Intel's -hosts ignores the counts.
  }
  // Each host has its own environment already.
  if (flavor != Flavor::kOpenMpi) append(words, {"-localhost", here, "-genvnone"});

  append(words, launch.binding_args);
  append(words, launch.user_args);
  if (flavor == Flavor::kOpenMpi) {
    if (!mentions(words, "-bind-to")) append(words, {"--bind-to", "none"});
    if (!mentions(words, "-map-by")) append(words, {"--map-by", "slot"});
  }
  append(words, {"-np", std::to_string(total)});
  append(words, launch.program);
  return words;
}

void configure_daemon(Flavor flavor, const Network& network, Environment& environment) {
  std::erase_if(environment, [](const auto& entry) {
    return protocol::matches_any(
        entry.first,
        "SLURM* PBS_* LSB_* LSF_* PE_HOSTFILE SGE_* LOADL_* HYDRA_HOST_FILE HYDRA_LAUNCH* "
        "HYDRA_BOOTSTRAP* I_MPI_HYDRA_BOOTSTRAP* I_MPI_HYDRA_HOST_FILE I_MPI_PERHOST *_MCA_plm* "
        "*_MCA_ras* *_MCA_*_default_hostfile *_MCA_*_set_default_slots");
  });
  if (flavor == Flavor::kOpenMpi) {
    set_daemon_parameter(environment, "plm_rsh_no_tree_spawn", "1");
    set_daemon_parameter(environment, "plm_rsh_assume_same_shell", "0");
    // Otherwise the first host's interface would be forced on all hosts.
    set_daemon_parameter(environment, "plm_rsh_pass_environ_mca_params", "0");
    if (!has_variable(environment, "oob_tcp_if_")) {
      environment["OMPI_MCA_oob_tcp_if_include"] = network.interface;
      // Version 5 refuses loopback, which a job on one host has.
      if (!network.address.starts_with("127.")) {
        environment.try_emplace("PRTE_MCA_prte_if_include", network.interface);
      }
    }
    if (network.low_port != 0) {
      set_daemon_parameter(environment, "oob_tcp_dynamic_ipv4_ports", port_range(network, '-'));
    }
    return;
  }
  if (network.low_port != 0) {
    environment.try_emplace("MPIR_CVAR_CH3_PORT_RANGE", port_range(network, ':'));
    environment.try_emplace("I_MPI_PORT_RANGE", port_range(network, ':'));
  }
  if (flavor == Flavor::kIntel) {
    environment["I_MPI_HYDRA_BRANCH_COUNT"] = "0";
    if (!has_variable(environment, "I_MPI_PIN")) environment["I_MPI_PIN"] = "0";
  }
}

void configure_rank(Flavor flavor, const Network& network, Environment& environment) {
  const auto suggest = [&](const char* name, const std::string& value) {
    environment.try_emplace(name, value);
  };
  if (flavor == Flavor::kOpenMpi) {
    // As under horovodrun: UCX and libfabric would each pick their own interfaces.
    suggest("OMPI_MCA_pml", "ob1");
    suggest("OMPI_MCA_btl", "^openib,uct,ofi");
    if (!has_variable(environment, "OMPI_MCA_btl_tcp_if_")) {
      suggest("OMPI_MCA_btl_tcp_if_include", network.interface);
    }
  } else {
    suggest("FI_TCP_IFACE", network.interface);
    suggest("FI_SOCKETS_IFACE", network.interface);
    if (network.tcp_only) {
      suggest("UCX_NET_DEVICES", network.interface);
      if (!environment.contains("I_MPI_OFI_PROVIDER")) suggest("FI_PROVIDER", "tcp");
    }
  }
  if (network.low_port == 0) return;
  if (flavor == Flavor::kOpenMpi) {
    suggest("OMPI_MCA_btl_tcp_port_min_v4", std::to_string(network.low_port));
    suggest("OMPI_MCA_btl_tcp_port_range_v4",
            std::to_string(network.high_port - network.low_port + 1));
  } else {
    suggest("MPIR_CVAR_CH3_PORT_RANGE", port_range(network, ':'));
    suggest("FI_TCP_PORT_LOW_RANGE", std::to_string(network.low_port));
    suggest("FI_TCP_PORT_HIGH_RANGE", std::to_string(network.high_port));
  }
  suggest("UCX_TCP_PORT_RANGE", port_range(network, '-'));
}

void drop_harmless_warning(std::string& bytes) {
  for (size_t at = 0; (at = bytes.find("plm:rsh: Warning: setpgid(")) != std::string::npos;) {
    const size_t start = bytes.rfind('\n', at) + 1;
    bytes.erase(start, std::min(bytes.find('\n', at), bytes.size()) + 1 - start);
  }
}

std::optional<int> rank_of(const Environment& environment) {
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMI_ID"}) {
    const auto found = environment.find(name);
    if (found != environment.end()) return std::strtol(found->second.c_str(), nullptr, 10);
  }
  return std::nullopt;
}

}  // namespace hvdrun::mpi
