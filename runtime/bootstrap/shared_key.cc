#include "runtime/bootstrap/shared_key.h"

#include "base/format.h"
#include "contract/user_secret.h"
#include "runtime/control/authentication.h"

namespace hvdrun::runtime {

SharedKey SharedKey::of_user(const std::string& job) {
  const auto secret = contract::UserSecret::read();
  return {derive_key(secret.bytes, "meeting " + job), secret.source, secret.is_default};
}

std::string SharedKey::mismatch(const std::string& own, const std::string& other) const {
  if (source.empty()) return sformat("{} does not know the secret of {}", other, own);
  return sformat("{} does not know the secret that {} has in {}{}\n  {}", other, own, source,
                 is_default ? ", as happens where hosts do not share that folder" : "",
                 contract::kHowToGiveASecret);
}

}  // namespace hvdrun::runtime
