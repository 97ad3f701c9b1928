#include "launcher/protocol/sync/digest.h"

#include <xxhash.h>

#include <new>

#include "launcher/protocol/sync/file_tree.h"

namespace hvdrun::sync {

Digest::Digest() : state_(XXH3_createState(), [](XXH3_state_s* state) { XXH3_freeState(state); }) {
  if (!state_) throw std::bad_alloc();
  XXH3_128bits_reset(state_.get());
}

void Digest::add(std::string_view bytes) {
  XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
}

std::string Digest::value() const {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(state_.get()));
  return {reinterpret_cast<const char*>(canonical.digest), sizeof canonical.digest};
}

std::string digest_of(std::string_view bytes) {
  Digest digest;
  digest.add(bytes);
  return digest.value();
}

std::optional<std::string> digest_of_file(const std::string& path) {
  Digest digest;
  if (!read_in_parts(path, [&](std::string_view part) { digest.add(part); })) return std::nullopt;
  return digest.value();
}

}  // namespace hvdrun::sync
