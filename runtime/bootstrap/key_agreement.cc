#include "runtime/bootstrap/key_agreement.h"

#include "base/crypto.h"
#include "runtime/control/authentication.h"

namespace hvdrun::runtime {
namespace {

/// Hides a key, or reveals a hidden one. Each `exchanged` key is used for this only once.
std::string mask(std::string key, const std::string& exchanged) {
  const std::string pad = derive_key(exchanged, "mask");
  for (size_t i = 0; i < key.size(); ++i) key[i] = static_cast<char>(key[i] ^ pad.at(i));
  return key;
}

}  // namespace

std::string agree_on_key(int rank, int size, const SwapBytes& swap) {
  const crypto::KeyExchange own;
  std::string key = make_nonce();
  if (rank > 0) {
    const int parent = (rank - 1) / 2;
    const std::string exchanged = own.shared_key(swap(parent, own.public_key()));
    key = mask(swap(parent, std::string(key.size(), '\0')), exchanged);
  }
  for (int child = 2 * rank + 1; child <= 2 * rank + 2 && child < size; ++child) {
    swap(child, mask(key, own.shared_key(swap(child, own.public_key()))));
  }
  return key;
}

}  // namespace hvdrun::runtime
