#pragma once

#include <string>

#include "rendezvous_server/store.h"

/// The launcher's part of hvdrun.run(). The caller leaves a pickled function in a private folder
/// and finds the ranks' results there; ranks use the rendezvous, where a value is cut into pieces
/// "<name>.0", "<name>.1" and so on. The bytes are never looked into.
namespace hvdrun::cli {

/// From the file "function" to the scope "call". Throws Error.
void offer_function(const std::string& folder, rendezvous::Store& store);

/// From the scope "result" to a file named for each rank, up to the first that has none, and to the
/// files "size" and "error", the first exception, if ranks left them. Throws Error.
void collect_results(const rendezvous::Store& store, const std::string& folder);

}  // namespace hvdrun::cli
