#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace hvdrun::elastic {

/// Where an unmodified Horovod worker listens for news of its hosts, and the key that signs them.
struct Registration {
  uint16_t port = 0;
  std::string key;
};

/// Reads the base64 of a pickle of ({interface: [(address, port), ...]}, key). It knows only the
/// opcodes of plain data, and bounds their number. Throws Error for anything else.
Registration read_registration(std::string_view body);

/// The signed message that has the workers reset and sync at their next commit. One whose `number`
/// is not above all earlier ones is ignored.
std::string hosts_updated_notice(const std::string& key, int number);

}  // namespace hvdrun::elastic
