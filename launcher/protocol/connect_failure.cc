#include "launcher/protocol/connect_failure.h"

#include "base/format.h"

namespace hvdrun::transport {

ConnectFailure make_failure(Cause cause, const std::string& detail) {
  const auto make = [&](const char* message, const char* hint) {
    return ConnectFailure{cause, message + detail, hint};
  };
  switch (cause) {
    case Cause::kUnknownName:
      return make("unknown host name", "Check the spelling, /etc/hosts and DNS.");
    case Cause::kRefused:
      return make("connection refused", "Start sshd there, or give its port with -p.");
    case Cause::kUnreachable:
      return make("no route to the host", "Check that it is up and on this network.");
    case Cause::kTimeout:
      return make("timed out", "Check that the host is up and that no firewall drops the port.");
    case Cause::kDropped:
      return make("the server closed the connection before login",
                  "If sshd is busy, lower --fan-out or raise its MaxStartups.");
    case Cause::kKeyRejected:
      return make("permission denied: every SSH key was rejected",
                  "Add your public key to ~/.ssh/authorized_keys there, or choose a key with -i. "
                  "A key with a passphrase must be in ssh-agent.");
    case Cause::kHostKeyChanged:
      return make("the host key has changed",
                  "If the host was reinstalled, remove the old key with ssh-keygen -R. Otherwise "
                  "someone may be intercepting the connection.");
    case Cause::kHostKeyUnknown:
      return make("the host key is not known, and StrictHostKeyChecking forbids accepting it",
                  "Log in once with ssh, or add the key to known_hosts.");
    case Cause::kAgentFailed:
      return make("cannot start hvdrun-agent", "");
    case Cause::kNoStdin:
      return make("the remote command has no stdin", "");
    case Cause::kOther:
      break;
  }
  return make("cannot connect", "");
}

ConnectFailure make_timeout(Duration waited, const std::string& detail) {
  return make_failure(Cause::kTimeout, sformat(" after {:g} s{}", to_seconds(waited), detail));
}

}  // namespace hvdrun::transport
