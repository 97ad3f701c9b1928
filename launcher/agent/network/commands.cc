#include "launcher/agent/network/commands.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <charconv>
#include <csignal>
#include <cstdlib>

#include "base/error.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "launcher/agent/processes/descendants.h"
#include "launcher/protocol/account.h"
#include "launcher/protocol/agent_process.h"
#include "launcher/protocol/task_identity.h"
#include "launcher/protocol/tcp.h"
#include "launcher/protocol/tls_tunnel.h"

namespace hvdrun::transport {
namespace {

using Words = std::vector<std::string>;
constexpr auto kWaitLimit = std::chrono::seconds(20);

int parse_port(const std::string& text) {
  int port = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, port).ptr != end || port < 1 || port > 65535) {
    throw InputError("'" + text + "' is not a port");
  }
  return port;
}

/// Sets up TLS on `socket`, runs `program` with the tunnel as its stdin and stdout, and returns
/// when the tunnel closes. The program runs as our child, since an agent kills its own descendants.
/// `unproven` is closed once the peer is authenticated.
int serve(EventLoop& loop, Fd socket, const TlsTunnel::Credentials& credentials,
          const std::string& expected_peer, const std::string& program, Fd unproven = {}) {
  Timer timer(loop);
  timer.after(kWaitLimit, [] { throw Error("the TLS handshake timed out"); });
  TlsTunnel tunnel(loop, std::move(socket), credentials, [&](const std::string& error) {
    if (!error.empty()) throw Error("the TLS handshake failed: " + error);
    loop.stop();
  });
  loop.run();
  timer.cancel();
  if (tunnel.peer_fingerprint() != expected_peer) {
    throw Error("what answered at the launcher's address does not hold its key");
  }
  unproven.reset();

  // A scheduler signals every process of a job. The tunnel must survive to carry the agent's reply.
  for (const int signal : {SIGINT, SIGHUP}) std::signal(signal, SIG_IGN);
  Fd plain = tunnel.open([&] { loop.stop(); });
  // Once the program has exited, the tunnel closes soon unless the link is dead.
  const SignalWatcher child_ended(
      loop, {SIGCHLD}, [&](int) { timer.after(std::chrono::seconds(2), [&] { loop.stop(); }); });
  const pid_t child = protocol::start_on_stream(program, std::move(plain));
  const SignalWatcher signalled(loop, {SIGTERM, SIGUSR1, SIGUSR2},
                                [&](int signal) { protocol::relay_signal(child, signal); });
  loop.run();
  ::waitpid(child, nullptr, 0);
  return 0;
}

int dial_back(const Words& words) {
  const std::string& mark = words[0];
  const int port = parse_port(words[1]);
  const Words addresses(words.begin() + 3, words.end());
  const TlsIdentity identity = take_agent_identity();
  write_all(STDOUT_FILENO, "\n" + mark + "key " + fingerprint(identity.certificate) + "\n");

  std::vector<Endpoint> endpoints;
  endpoints.reserve(addresses.size());
  for (const auto& address : addresses) endpoints.push_back({address, port});
  EventLoop loop;
  Fd socket;
  try {
    Timer timer(loop);
    const auto give_up = [&](const ConnectFailure& failure) {
      throw Error(sformat("it cannot reach the launcher at {}: {}", join(addresses, ", "),
                          failure.message));
    };
    timer.after(kWaitLimit / 2,
                [&] { give_up(make_timeout(kWaitLimit / 2, " on port " + words[1])); });
    const TcpDial dial(loop, endpoints, port, [&](Fd connected, const auto& failure) {
      if (failure) give_up(*failure);
      socket = std::move(connected);
      loop.stop();
    });
    loop.run();
    timer.cancel();
    return serve(loop, std::move(socket), {.identity = &identity}, words[2], own_executable());
  } catch (const Error& error) {
    write_all(STDOUT_FILENO, mark + "failed network " + error.what() + "\n");
    return 1;
  }
}

/// The children whose peers are not authenticated yet. At the limit the oldest child is killed, so
/// that idle connections can neither use up the host's processes nor keep a launcher out.
class UnauthenticatedChildren {
 public:
  /// `unproven` reaches end of file once the child has exited or its peer is authenticated.
  void add(pid_t child, Fd unproven) {
    std::erase_if(children_, [](const auto& each) {
      pollfd end{.fd = each.second.get(), .events = POLLIN};
      return ::poll(&end, 1, 0) != 0;
    });
    children_.emplace_back(child, std::move(unproven));
    if (children_.size() <= kMost) return;
    ::kill(children_.front().first, SIGKILL);
    children_.erase(children_.begin());
  }

 private:
  static constexpr size_t kMost = 64;
  std::vector<std::pair<pid_t, Fd>> children_;
};

/// Forwards SIGTERM to the jobs that are being served, and waits for them. If a pod's process 1
/// exited first, their ranks would be killed before they could save.
void let_jobs_finish() {
  for (const agent::ProcessEntry& entry : agent::list_processes()) {
    if (entry.parent == ::getpid()) ::kill(entry.pid, SIGTERM);
  }
  // With SIGCHLD ignored, this returns once no child is left.
  while (::wait(nullptr) > 0 || errno == EINTR) continue;
}

// The launcher gets a shell, as it would through sshd, and so can upload its own agent.
int listen(const Words& words) {
  int port = kDefaultAgentPort;
  std::string key_file = default_agent_key_file();
  for (size_t i = 0; i < words.size(); i += 2) {
    if (i + 1 == words.size() || (words[i] != "--port" && words[i] != "--key")) {
      throw InputError("usage: hvdrun-agent listen [--port PORT] [--key FILE]");
    }
    if (words[i] == "--port") port = parse_port(words[i + 1]);
    if (words[i] == "--key") key_file = words[i + 1];
  }
  const TlsTunnel::Credentials credentials{.is_server = true,
                                           .shared_key = read_shared_key(key_file)};
  Fd listener = net::listen("", port, port).socket;

  // Process 1 has no default action for a signal, and inherits every orphan.
  std::signal(SIGINT, [](int) { ::_exit(0); });
  sigset_t sigterm;
  sigemptyset(&sigterm);
  sigaddset(&sigterm, SIGTERM);
  ::sigprocmask(SIG_BLOCK, &sigterm, nullptr);
  Fd terminated(::signalfd(-1, &sigterm, SFD_CLOEXEC));
  std::signal(SIGCHLD, SIG_IGN);
  write_all(STDERR_FILENO, sformat("hvdrun-agent: listening on port {}\n", port));
  for (UnauthenticatedChildren unauthenticated;;) {
    pollfd waiting[] = {{.fd = listener.get(), .events = POLLIN},
                        {.fd = terminated.get(), .events = POLLIN}};
    ::poll(waiting, std::size(waiting), -1);
    if (waiting[1].revents != 0) {
      listener.reset();
      let_jobs_finish();
      return 0;
    }
    Fd socket = net::accept(listener.get());
    if (!socket) ::usleep(10000);  // Out of descriptors or memory, perhaps.
    if (!socket) continue;
    Pipe unproven = make_pipe();
    if (const pid_t child = ::fork(); child != 0) {
      if (child > 0) unauthenticated.add(child, std::move(unproven.read));
      continue;
    }
    listener.reset();
    terminated.reset();
    ::sigprocmask(SIG_UNBLOCK, &sigterm, nullptr);
    // A readiness probe connects and says nothing.
    const timeval wait_limit{.tv_sec = kWaitLimit.count()};
    ::setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &wait_limit, sizeof wait_limit);
    if (char first = 0; ::recv(socket.get(), &first, 1, MSG_PEEK) != 1) return 0;
    EventLoop loop;
    return serve(loop, std::move(socket), credentials, "", "/bin/sh", std::move(unproven.write));
  }
}

}  // namespace

std::optional<int> run_agent_command(int argc, char** argv) {
  const std::string_view command = argc > 1 ? argv[1] : "";
  try {
    if (command == "dial-back" && argc > 5) return dial_back({argv + 2, argv + argc});
    if (command == "listen") return listen({argv + 2, argv + argc});
  } catch (const Error& error) {
    write_all(STDERR_FILENO, sformat("hvdrun-agent: {}\n", error.what()));
    return 2;
  }
  return std::nullopt;
}

}  // namespace hvdrun::transport
