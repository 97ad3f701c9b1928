#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/options/options.h"
#include "cli/options/values.h"

/// The values of torchrun's flags and PET_ variables. As in torchrun, an empty endpoint, host or
/// list means that none was given.
namespace hvdrun::cli {

inline constexpr int kDefaultEndpointPort = 29400;
inline constexpr int kDefaultMasterPort = 29500;

/// N or MIN:MAX.
Type<NodeCount> node_count();
Type<int> node_rank();
Type<NprocPerNode> ranks_per_host();

/// HOST, HOST:PORT or [ADDRESS]:PORT.
Type<std::optional<Endpoint>> endpoint();
Type<std::optional<Endpoint>> endpoint_host();
/// 0 asks for any free port.
Type<int> port_or_zero();
Type<RendezvousBackend> rendezvous_backend();
/// KEY=VALUE,KEY=VALUE.
Type<RendezvousConfig> rendezvous_config();

Type<launcher::StreamChoice> stream_choice();
Type<std::vector<int>> local_ranks();
/// A comma-separated list. A doubled comma is a literal comma within a phrase.
Type<std::vector<std::string>> phrases();
/// A list of signal names. Only signals that the launcher handles are accepted.
Type<std::vector<std::string>> handled_signals();

}  // namespace hvdrun::cli
