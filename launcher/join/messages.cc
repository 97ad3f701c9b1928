#include "launcher/join/messages.h"

#include "base/crypto.h"
#include "base/net.h"
#include "launcher/spec/agent_setup.h"

namespace hvdrun::launcher {

Hello own_hello(const JobSpec& spec) {
  const JoinOptions& options = *spec.join;
  Hello hello{.name = options.name.empty() ? net::own_host_name() : options.name,
              .node_rank = options.node_rank,
              .slots = options.slots,
              .slots_without_gpus = options.slots_without_gpus,
              .slot_rule = options.slot_rule,
              .role = spec.torchrun.role,
              .min_copies = options.min_copies,
              .max_copies = options.max_copies,
              .command = program_words(spec),
              .setup = agent_setup(spec, true)};
  hello.setup.silence_seconds = to_seconds(spec.host_timeout);
  return hello;
}

std::string tls_key(const JobSpec& spec, const contract::UserSecret& secret) {
  return crypto::hmac_sha256(secret.bytes, "join " + spec.join->id);
}

std::string encode_greeting(const ToLeader& message) {
  return wire::encode(Greeting{HVDRUN_VERSION, wire::encode(message)});
}

}  // namespace hvdrun::launcher
