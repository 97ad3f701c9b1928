#pragma once

#include <functional>
#include <string>

namespace hvdrun::runtime {

/// Sends `bytes` to `peer`, which makes the same call, and returns as many bytes from it.
using SwapBytes = std::function<std::string(int peer, const std::string& bytes)>;

/// Gives all ranks one new key, through a channel that only they can write to but that others may
/// read, such as MPI. The key passes down a binary tree, hidden on each edge by an X25519 exchange.
std::string agree_on_key(int rank, int size, const SwapBytes& swap);

}  // namespace hvdrun::runtime
