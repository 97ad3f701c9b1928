#pragma once

#include <libssh/libssh.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "launcher/protocol/connect_failure.h"
#include "launcher/transport/ssh/ssh_settings.h"

namespace hvdrun::transport {

/// The ssh_config keyword of an algorithm list or a limit that libssh cannot honour, if any.
std::optional<std::string> unsupported_by_libssh(const SshSettings& settings);

/// One SSH connection that runs one command. Its methods block, and must all be called from one
/// thread; another thread can interrupt start() by shutting down the sockets. A failure with
/// Cause::kOther or kKeyRejected may come from a limitation of libssh, so the ssh program may still
/// succeed.
class LibsshSession {
 public:
  /// `server` is connected; `key_agent` is a connection to ssh-agent, or -1. Both are duplicated.
  LibsshSession(const SshSettings& settings, int server, int key_agent);

  /// Checks the host's key, logs in and starts the command.
  std::optional<ConnectFailure> start(const std::string& command);

  /// Copies between the command's stdin and stdout and the non-blocking socket `local`, until the
  /// command ends or the peer of `local` closes. Returns the command's status, or -1.
  int relay(int local, const std::function<void(std::string_view)>& on_stderr);

 private:
  std::optional<ConnectFailure> connect();
  std::optional<ConnectFailure> log_in();
  int offer_key(const std::string& path);
  [[nodiscard]] ConnectFailure broken() const;
  std::string take(bool from_stderr);

  const SshSettings& settings_;
  int server_;
  int key_agent_;
  std::unique_ptr<ssh_session_struct, decltype(&ssh_free)> session_;
  ssh_channel channel_ = nullptr;  ///< Owned by the session.
};

}  // namespace hvdrun::transport
