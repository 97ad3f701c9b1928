#pragma once

#include <string>

#include "rendezvous_server/store.h"

/// The launcher's part of hvdrun.run(). The caller writes a pickled function to a private folder,
/// and later reads the ranks' results from that folder. The ranks exchange both through the
/// rendezvous store, where each value is split over the keys "<name>.0", "<name>.1" and so on. The
/// launcher treats the values as opaque bytes.
namespace hvdrun::cli {

/// Copies the file "function" in `folder` to the store's scope "call". Throws Error.
void offer_function(const std::string& folder, rendezvous::Store& store);

/// Copies the store's scope "result" to files in `folder`. Each rank's result goes to a file named
/// for the rank, stopping at the first rank without a result. The values "size" and "error" (the
/// first exception) go to files of those names, if the ranks stored them. Throws Error.
void collect_results(const rendezvous::Store& store, const std::string& folder);

}  // namespace hvdrun::cli
