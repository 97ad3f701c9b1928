#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace hvdrun::elastic {

/// The port on which an unmodified Horovod worker listens for notices of host changes, and the key
/// with which those must be signed.
struct Registration {
  uint16_t port = 0;
  std::string key;
};

/// Parses a base64-encoded pickle of ({interface: [(address, port), ...]}, key). Accepts only the
/// opcodes for plain data, and limits the size. Throws Error for anything else.
Registration read_registration(std::string_view body);

/// The signed message that has the workers reset and sync at their next commit. Workers ignore a
/// notice whose `number` is not higher than that of every earlier notice.
std::string hosts_updated_notice(const std::string& key, int number);

}  // namespace hvdrun::elastic
