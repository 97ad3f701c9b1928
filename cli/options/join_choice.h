#pragma once

#include <optional>

#include "cli/options/options.h"
#include "cli/options/values.h"

/// Whether this hvdrun is one of several copies that make one job.
namespace hvdrun::cli {

/// N or MIN:MAX.
Type<NodeCount> node_count();
/// HOST, HOST:PORT or [ADDRESS]:PORT.
Type<Endpoint> endpoint();

/// From the flags, else the PET_ variables of Kubeflow's PyTorch jobs, else Slurm's tasks. Nothing
/// if none of them applies. A result with one copy means this machine alone. Throws InputError.
std::optional<launcher::JoinOptions> choose_join(const Options& options);

}  // namespace hvdrun::cli
