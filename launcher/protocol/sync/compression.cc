#include "launcher/protocol/sync/compression.h"

#include <zstd.h>

#include "base/wire.h"

namespace hvdrun::sync {

std::string compress(std::string_view bytes) {
  constexpr int kFastestLevel = 1;
  std::string frame(ZSTD_compressBound(bytes.size()), '\0');
  const size_t size =
      ZSTD_compress(frame.data(), frame.size(), bytes.data(), bytes.size(), kFastestLevel);
  if (ZSTD_isError(size)) throw Error(std::string("cannot compress: ") + ZSTD_getErrorName(size));
  return frame.substr(0, size);
}

std::string decompress(std::string_view frame, size_t limit) {
  // The values that stand for an error are larger than any limit.
  const auto size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size > limit) throw wire::Malformed();
  std::string bytes(size, '\0');
  if (ZSTD_decompress(bytes.data(), size, frame.data(), frame.size()) != size) {
    throw wire::Malformed();
  }
  return bytes;
}

}  // namespace hvdrun::sync
