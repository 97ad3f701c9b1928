#pragma once

#include <functional>
#include <string>

namespace hvdrun::runtime {

/// Sends `bytes` to `peer`, which makes the same call, and returns the same number of bytes from
/// `peer`.
using SwapBytes = std::function<std::string(int peer, const std::string& bytes)>;

/// Gives all ranks the same new key, over a channel that only they can write to but that others may
/// read, such as MPI. The key is passed down a binary tree, encrypted on each edge with a key from
/// an X25519 exchange.
std::string agree_on_key(int rank, int size, const SwapBytes& swap);

}  // namespace hvdrun::runtime
