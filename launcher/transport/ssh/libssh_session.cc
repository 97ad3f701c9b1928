#include "launcher/transport/ssh/libssh_session.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <chrono>
#include <tuple>

#include "base/error.h"
#include "base/text.h"
#include "launcher/transport/ssh/known_hosts.h"
#include "launcher/transport/ssh/memory_file.h"

namespace hvdrun::transport {
namespace {

// The owner of the sockets enforces the timeout, so libssh needs none.
constexpr std::chrono::hours kNoTimeout(24);
constexpr std::chrono::milliseconds kLoginSlice(100);

void set_timeout(ssh_session session, std::chrono::microseconds timeout) {
  const long seconds = timeout.count() / 1'000'000;
  const long microseconds = timeout.count() % 1'000'000;
  ssh_options_set(session, SSH_OPTIONS_TIMEOUT, &seconds);
  ssh_options_set(session, SSH_OPTIONS_TIMEOUT_USEC, &microseconds);
}

/// If the connection breaks just as libssh sends a login request, libssh waits for the answer until
/// its timeout. So use a short timeout, and repeat the call for as long as the connection lasts.
int authenticate(ssh_session session, const std::function<int()>& request) {
  set_timeout(session, kLoginSlice);
  int result = request();
  while (result == SSH_AUTH_AGAIN && ssh_is_connected(session) &&
         !(ssh_get_status(session) & SSH_CLOSED_ERROR)) {
    result = request();
  }
  set_timeout(session, kNoTimeout);
  return result;
}

/// After a login, sshd lists its host keys, and Nagle's algorithm holds back its answer to our next
/// request until that list is acknowledged. Linux would delay the acknowledgement by 40 ms. Sending
/// turns TCP_QUICKACK off again, so it is set between the request and the wait.
int open_channel(ssh_channel channel, int socket) {
  ssh_session session = ssh_channel_get_session(channel);
  ssh_set_blocking(session, 0);
  const int result = ssh_channel_open_session(channel);
  ssh_set_blocking(session, 1);
  if (result != SSH_AGAIN) return result;
  const int on = 1;
  ::setsockopt(socket, IPPROTO_TCP, TCP_QUICKACK, &on, sizeof on);
  return ssh_channel_open_session(channel);
}

int duplicate(int fd) { return ::fcntl(fd, F_DUPFD_CLOEXEC, 0); }

int refuse_to_prompt(const char*, char*, size_t, int, int, void*) { return -1; }

/// Returns -1 if the status has not arrived yet, or if a signal ended the command.
int exit_status(ssh_channel channel) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"  // Its successor needs libssh 0.11.
  return ssh_channel_get_exit_status(channel);
#pragma GCC diagnostic pop
}

/// Returns the keyword of a restriction that libssh cannot apply. Of each list, libssh keeps the
/// algorithms that it has, and fails if that leaves none.
std::optional<std::string> restrict_session(ssh_session session, const SshSettings& settings) {
  const std::tuple<const char*, ssh_options_e, const void*> options[] = {
      {"kexalgorithms", SSH_OPTIONS_KEY_EXCHANGE, settings.key_exchanges.c_str()},
      {"ciphers", SSH_OPTIONS_CIPHERS_C_S, settings.ciphers.c_str()},
      {"ciphers", SSH_OPTIONS_CIPHERS_S_C, settings.ciphers.c_str()},
      {"macs", SSH_OPTIONS_HMAC_C_S, settings.macs.c_str()},
      {"macs", SSH_OPTIONS_HMAC_S_C, settings.macs.c_str()},
      {"hostkeyalgorithms", SSH_OPTIONS_HOSTKEYS, settings.host_key_algorithms.c_str()},
      {"pubkeyacceptedalgorithms", SSH_OPTIONS_PUBLICKEY_ACCEPTED_TYPES,
       settings.user_key_algorithms.c_str()},
      {"rekeylimit", SSH_OPTIONS_REKEY_DATA, &settings.rekey_bytes},
      {"rekeylimit", SSH_OPTIONS_REKEY_TIME, &settings.rekey_seconds},
#if LIBSSH_VERSION_INT >= SSH_VERSION_INT(0, 10, 0)
      {"requiredrsasize", SSH_OPTIONS_RSA_MIN_SIZE, &settings.min_rsa_bits},
#endif
  };
  for (const auto& [keyword, option, value] : options) {
    if (ssh_options_set(session, option, value) != SSH_OK) return keyword;
  }
#if LIBSSH_VERSION_INT < SSH_VERSION_INT(0, 10, 0)
  if (settings.min_rsa_bits != 0) return "requiredrsasize";
#endif
  return std::nullopt;
}

}  // namespace

std::optional<std::string> unsupported_by_libssh(const SshSettings& settings) {
  const std::unique_ptr<ssh_session_struct, decltype(&ssh_free)> session(ssh_new(), ssh_free);
  return restrict_session(session.get(), settings);
}

LibsshSession::LibsshSession(const SshSettings& settings, int server, int key_agent)
    : settings_(settings), server_(server), key_agent_(key_agent), session_(ssh_new(), ssh_free) {}

std::optional<ConnectFailure> LibsshSession::start(const std::string& command) {
  try {
    if (auto failure = connect()) return failure;
  } catch (const Error& error) {
    return ConnectFailure{.message = error.what()};
  }
  if (auto failure = log_in()) return failure;
  channel_ = ssh_channel_new(session_.get());
  if (!channel_ || open_channel(channel_, server_) != SSH_OK ||
      ssh_channel_request_exec(channel_, command.c_str()) != SSH_OK) {
    return broken();
  }
  return std::nullopt;
}

std::optional<ConnectFailure> LibsshSession::connect() {
  ssh_session session = session_.get();
  if (restrict_session(session, settings_)) return broken();
  const MemoryFile known_keys(settings_.known_keys.lines);
  const bool read_config = false;
  const int socket = duplicate(server_);
  ssh_options_set(session, SSH_OPTIONS_PROCESS_CONFIG, &read_config);
  ssh_options_set(session, SSH_OPTIONS_HOST, "host");
  ssh_options_set(session, SSH_OPTIONS_USER, settings_.user.c_str());
  ssh_options_set(session, SSH_OPTIONS_SSH_DIR, "/nonexistent");
  ssh_options_set(session, SSH_OPTIONS_KNOWNHOSTS, known_keys.path().c_str());
  ssh_options_set(session, SSH_OPTIONS_GLOBAL_KNOWNHOSTS, "/dev/null");
  set_timeout(session, kNoTimeout);
  ssh_options_set(session, SSH_OPTIONS_FD, &socket);
  if (ssh_connect(session) != SSH_OK) return broken();
  auto failure = check_host_key(session, settings_);
  // libssh opens the path again when it renews the session's keys, and by then the file is gone.
  ssh_options_set(session, SSH_OPTIONS_KNOWNHOSTS, "/dev/null");
  return failure;
}

// The keys that the user chose go first, since a full agent can use up the server's MaxAuthTries.
std::optional<ConnectFailure> LibsshSession::log_in() {
  int result = SSH_AUTH_DENIED;
  for (const auto& path : settings_.chosen_keys) {
    if (result == SSH_AUTH_DENIED) result = offer_key(path);
  }
  if (result == SSH_AUTH_DENIED && key_agent_ >= 0) {
    ssh_set_agent_socket(session_.get(), duplicate(key_agent_));
    result =
        authenticate(session_.get(), [&] { return ssh_userauth_agent(session_.get(), nullptr); });
  }
  for (const auto& path : settings_.default_keys) {
    if (result == SSH_AUTH_DENIED) result = offer_key(path);
  }
  if (result == SSH_AUTH_SUCCESS) return std::nullopt;
  return make_failure(Cause::kKeyRejected, " for user " + settings_.user);
}

int LibsshSession::offer_key(const std::string& path) {
  ssh_key key = nullptr;
  if (ssh_pki_import_privkey_file(path.c_str(), nullptr, refuse_to_prompt, nullptr, &key) !=
      SSH_OK) {
    return SSH_AUTH_DENIED;
  }
  const SshKey owner(key, ssh_key_free);
  return authenticate(session_.get(),
                      [&] { return ssh_userauth_publickey(session_.get(), nullptr, key); });
}

ConnectFailure LibsshSession::broken() const {
  const std::string reason = last_line(ssh_get_error(session_.get()));
  // A busy sshd sends "MaxStartups" in place of its version line, and closes the connection.
  if (contains(reason, "Socket error") || contains(reason, "MaxStartups")) {
    return make_failure(Cause::kDropped);
  }
  return make_failure(Cause::kOther, ": " + reason);
}

// Takes all that libssh holds. It widens the window on every read, however much is still
// unread, so smaller reads would let its buffer grow without bound.
std::string LibsshSession::take(bool from_stderr) {
  std::string bytes(std::max(ssh_channel_poll(channel_, from_stderr), 0), '\0');
  if (bytes.empty()) return bytes;
  const int got = ssh_channel_read_nonblocking(channel_, bytes.data(), bytes.size(), from_stderr);
  bytes.resize(std::max(got, 0));
  return bytes;
}

int LibsshSession::relay(int local, const std::function<void(std::string_view)>& on_stderr) {
  ssh_session session = session_.get();
  ssh_set_blocking(session, 0);
  std::string to_remote;
  std::string to_local;
  bool local_open = true;
  bool abandoned = false;
  int waits_at_end = 0;
  const auto remote_open = [&] {
    return ssh_is_connected(session) && !(ssh_get_status(session) & SSH_CLOSED_ERROR) &&
           !ssh_channel_is_closed(channel_);
  };
  const auto backed_up = [&] { return (ssh_get_poll_flags(session) & SSH_WRITE_PENDING) != 0; };

  // Any libssh call may take in packets, so we sleep only after a round in which nothing moved.
  while (true) {
    bool moved = false;
    if (local_open && to_remote.empty() && (abandoned || !backed_up())) {
      char block[65536];
      const ssize_t got = ::read(local, block, sizeof block);
      if (got > 0) to_remote.assign(block, got);
      local_open = got > 0 || (got < 0 && errno == EAGAIN);
      if (!local_open && remote_open()) ssh_channel_send_eof(channel_);
    }
    const uint32_t window = ssh_channel_window_size(channel_);
    if (!to_remote.empty() && window > 0 && remote_open()) {
      const auto size = std::min<size_t>(window, to_remote.size());
      const int sent = ssh_channel_write(channel_, to_remote.data(), size);
      to_remote.erase(0, std::max(sent, 0));
      moved = sent > 0;
    }
    if (abandoned && !moved) return -1;

    if (const std::string errors = take(true); !errors.empty()) {
      on_stderr(errors);
      moved = true;
    }
    if (to_local.empty()) to_local = take(false);
    if (!to_local.empty()) {
      const ssize_t sent = ::send(local, to_local.data(), to_local.size(), MSG_NOSIGNAL);
      to_local.erase(0, std::max<ssize_t>(sent, 0));
      moved |= sent > 0;
    }
    if (moved || ssh_channel_window_size(channel_) > window) continue;
    if (!remote_open() && to_local.empty()) break;
    // libssh 0.10 never marks a channel closed if data was unread when the close came. So the end
    // of its data counts too, once the exit status has followed or has had time to.
    const bool at_end = to_local.empty() && ssh_channel_is_eof(channel_);
    if (at_end && (exit_status(channel_) >= 0 || ++waits_at_end > 20)) break;

    const short local_events = (local_open && to_remote.empty() && !backed_up() ? POLLIN : 0) |
                               (to_local.empty() ? 0 : POLLOUT);
    const short remote_events = POLLIN | (backed_up() ? POLLOUT : 0);
    pollfd waits[] = {{local, local_events}, {remote_open() ? server_ : -1, remote_events}};
    ::poll(waits, 2, at_end ? 50 : -1);
    abandoned = (waits[0].revents & (POLLHUP | POLLERR)) != 0;
  }
  on_stderr(take(true));
  if (!ssh_is_connected(session)) on_stderr("\nthe SSH connection was closed\n");
  return exit_status(channel_);
}

}  // namespace hvdrun::transport
