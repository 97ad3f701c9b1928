#include "launcher/transport/ssh/ssh_route.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "launcher/protocol/tcp.h"
#include "launcher/transport/carrier/agent_bootstrap.h"
#include "launcher/transport/local/local.h"
#include "launcher/transport/ssh/libssh_carrier.h"
#include "launcher/transport/ssh/settings_lookup.h"

namespace hvdrun::transport {
namespace {

struct Shared {
  EventLoop& loop;
  const Options& options;
  const AgentImage image;
  const std::string command;
  SettingsSource source;
};

/// Finds the host's settings, resolves its name, connects and logs in. The ssh program takes over
/// where the settings need it, or after libssh has failed in a way that ssh may not.
class SshAttempt : public ConnectAttempt {
 public:
  SshAttempt(Shared& shared, Destination destination, Outcome outcome)
      : shared_(shared),
        destination_(std::move(destination)),
        outcome_(std::move(outcome)),
        timer_(shared.loop) {
    timer_.after(shared.options.connect_timeout, [this] {
      ConnectFailure failure = make_timeout(shared_.options.connect_timeout, " reading ssh_config");
      failure.hint = "Check that `ssh -G HOST` ends. A `Match exec` or a name server may hang.";
      fail(failure);
    });
    settings_lookup_.emplace(
        shared.loop, shared.source, destination_,
        [this](SshSettings settings) {
          settings_ = std::move(settings);
          guarded([this] { configured(); });
        },
        [this](const ConnectFailure& failure) { fail(failure); });
  }

 private:
  void configured() {
    settings_lookup_.reset();
    if (settings_.redirected && avoids_libssh()) return use_program();
    deadline_ = Clock::now() + settings_.timeout;
    timer_.after(settings_.timeout, [this] {
      fail(make_timeout(settings_.timeout, dial_ ? sformat(" on port {}", settings_.port)
                                                 : " waiting for a name server"));
    });
    lookup_.emplace(shared_.loop, settings_.host_name, settings_.port, settings_.family,
                    [this](std::vector<Endpoint> endpoints) {
                      guarded([&] { resolved(std::move(endpoints)); });
                    });
  }

  [[nodiscard]] bool may_use_program() const {
    return shared_.source.program && shared_.options.ssh_client != SshClient::kLibssh;
  }

  [[nodiscard]] bool avoids_libssh() const {
    return !settings_.needs_program.empty() ||
           (may_use_program() && !settings_.wants_program.empty());
  }

  /// Reports an error in taking the next step, such as running out of descriptors.
  void guarded(const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      fail_soon({.message = error.what()});
    }
  }

  void resolved(std::vector<Endpoint> endpoints) {
    const auto is_ours = [](const Endpoint& endpoint) { return is_this_machine(endpoint.text); };
    if (!settings_.redirected && needs_no_login(destination_) &&
        std::ranges::any_of(endpoints, is_ours)) {
      local_ = start_local_agent(shared_.loop, shared_.options.agent_path);
      timer_.after({}, [this] { std::exchange(outcome_.connected, nullptr)(std::move(local_)); });
    } else if (avoids_libssh()) {
      use_program();
    } else if (endpoints.empty()) {
      fail_soon(
          make_failure(Cause::kUnknownName, settings_.redirected ? " " + settings_.host_name : ""));
    } else {
      dial_.emplace(shared_.loop, std::move(endpoints), settings_.port,
                    [this](Fd socket, const std::optional<ConnectFailure>& failure) {
                      if (failure) return fail(*failure);
                      guarded([&] { use_libssh(std::move(socket)); });
                    });
    }
  }

  void use_libssh(Fd socket) {
    boot(run_through_libssh(shared_.loop, std::move(socket), settings_, shared_.command, deadline_),
         [this](const ConnectFailure& failure) {
           // ssh knows certificates, Kerberos, hardware keys and more algorithms.
           const bool may_do_better =
               failure.cause == Cause::kKeyRejected || failure.cause == Cause::kOther;
           if (!may_use_program() || !may_do_better) return fail(failure);
           log(LogLevel::kDebug, "{}: libssh: {}", destination_.host, failure.message);
           guarded([this] { use_program(); });
         });
  }

  void use_program() {
    if (!may_use_program()) {
      throw Error(
          sformat("the SSH set-up has '{}', which needs the ssh program", settings_.needs_program));
    }
    if (!settings_.wants_program.empty()) {
      log(LogLevel::kDebug, "{}: using ssh for {}", destination_.host, settings_.wants_program);
    }
    boot(shared_.source.program->run(shared_.loop, destination_, settings_),
         [this](const ConnectFailure& failure) { fail(failure); });
  }

  void boot(std::unique_ptr<Carrier> carrier, std::function<void(ConnectFailure)> failed) {
    // Longer than the carrier's own limit, whose message is more exact.
    const Duration wait_limit =
        std::max(settings_.timeout, shared_.options.connect_timeout) + std::chrono::seconds(3);
    timer_.cancel();
    bootstrap_ = std::make_unique<AgentBootstrap>(shared_.loop, std::move(carrier), shared_.image,
                                                  wait_limit,
                                                  Outcome{outcome_.connected, std::move(failed)});
  }

  void fail_soon(const ConnectFailure& failure) {
    timer_.after({}, [this, failure] { fail(failure); });
  }
  void fail(const ConnectFailure& failure) { std::exchange(outcome_.failed, nullptr)(failure); }

  const Shared& shared_;
  const Destination destination_;
  SshSettings settings_;
  Outcome outcome_;
  TimePoint deadline_;
  Timer timer_;
  std::optional<SettingsLookup> settings_lookup_;
  std::optional<Lookup> lookup_;
  std::optional<TcpDial> dial_;
  std::unique_ptr<AgentBootstrap> bootstrap_;
  std::unique_ptr<Link> local_;
};

class SshRoute : public Route {
 public:
  SshRoute(EventLoop& loop, const Options& options)
      : shared_{
            loop, options, AgentImage(options.agent_path), boot_command(shared_.image), {options}} {
    if (const std::string path = find_ssh_program(); !path.empty()) {
      shared_.source.program.emplace(path, options, shared_.command);
    } else if (options.ssh_client == SshClient::kProgram) {
      throw Error("there is no ssh program on the PATH");
    }
  }

  std::unique_ptr<ConnectAttempt> start(const Destination& destination, Outcome outcome) override {
    return std::make_unique<SshAttempt>(shared_, destination, std::move(outcome));
  }

  void host_queued() override { shared_.source.query = std::make_shared<SharedQuery>(); }

 private:
  Shared shared_;
};

}  // namespace

std::unique_ptr<Route> make_ssh_route(EventLoop& loop, const Options& options) {
  return std::make_unique<SshRoute>(loop, options);
}

}  // namespace hvdrun::transport
