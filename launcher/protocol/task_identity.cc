#include "launcher/protocol/task_identity.h"

#include <cstdlib>

#include "base/crypto.h"
#include "base/error.h"
#include "base/format.h"

namespace hvdrun::transport {

TlsIdentity task_identity(std::string_view nonce) {
  const char* cookie = std::getenv("PBS_JOBCOOKIE");
  if (cookie == nullptr || *cookie == '\0') {
    throw Error("PBS_JOBCOOKIE is not set, so this process is not part of a PBS job");
  }
  return TlsIdentity::derive(crypto::hmac_sha256(cookie, sformat("hvdrun agent {}", nonce)));
}

TlsIdentity take_agent_identity() {
  const char* nonce = std::getenv(kTaskNonceVariable);
  if (nonce == nullptr) return TlsIdentity::generate();
  TlsIdentity identity = task_identity(nonce);
  ::unsetenv(kTaskNonceVariable);
  return identity;
}

}  // namespace hvdrun::transport
