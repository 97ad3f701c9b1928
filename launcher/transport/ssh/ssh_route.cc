#include "launcher/transport/ssh/ssh_route.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/paths.h"
#include "launcher/protocol/tcp.h"
#include "launcher/transport/carrier/bootstrap.h"
#include "launcher/transport/local/local.h"
#include "launcher/transport/ssh/libssh_carrier.h"
#include "launcher/transport/ssh/ssh_program.h"

namespace hvdrun::transport {
namespace {

struct Shared {
  EventLoop& loop;
  const Options& options;
  const AgentImage image;
  const std::string command;
  std::optional<SshProgram> program;
};

/// Resolves the name, connects and logs in; with the ssh program instead, or afterwards.
class SshAttempt : public Request {
 public:
  SshAttempt(const Shared& shared, Destination destination, SshSettings settings, Outcome outcome)
      : shared_(shared),
        destination_(std::move(destination)),
        settings_(std::move(settings)),
        outcome_(std::move(outcome)),
        deadline_(Clock::now() + settings_.timeout),
        timer_(shared.loop) {
    if (!shared.program && !settings_.needs_program.empty()) {
      throw Error(sformat("ssh_config asks for '{}', which needs the ssh program",
                          settings_.needs_program));
    }
    if (settings_.redirected && prefers_program()) {
      use_program();
      return;
    }
    timer_.after(settings_.timeout, [this] {
      fail(make_timeout(settings_.timeout, dial_ ? sformat(" on port {}", settings_.port)
                                                 : " waiting for a name server"));
    });
    lookup_.emplace(shared.loop, settings_.host_name, settings_.port, settings_.family,
                    [this](std::vector<Endpoint> endpoints) {
                      guarded([&] { resolved(std::move(endpoints)); });
                    });
  }

 private:
  [[nodiscard]] bool prefers_program() const {
    return shared_.program &&
           (shared_.options.ssh_client == SshClient::kProgram || !settings_.wants_program.empty());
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
    } else if (prefers_program()) {
      use_program();
    } else if (endpoints.empty()) {
      fail_soon(
          make_failure(Cause::kUnknownName, settings_.redirected ? " " + settings_.host_name : ""));
    } else {
      dial_.emplace(shared_.loop, std::move(endpoints), settings_.port,
                    [this](Fd socket, const std::optional<Failure>& failure) {
                      if (failure) return fail(*failure);
                      guarded([&] { use_libssh(std::move(socket)); });
                    });
    }
  }

  void use_libssh(Fd socket) {
    boot(run_through_libssh(shared_.loop, std::move(socket), settings_, shared_.command, deadline_),
         [this](const Failure& failure) {
           // ssh knows certificates, Kerberos, hardware keys and more algorithms.
           const bool may_do_better =
               failure.cause == Cause::kKeyRejected || failure.cause == Cause::kOther;
           if (!shared_.program || !may_do_better) return fail(failure);
           log(LogLevel::kDebug, "{}: libssh: {}", destination_.host, failure.message);
           guarded([this] { use_program(); });
         });
  }

  void use_program() {
    if (!settings_.wants_program.empty()) {
      log(LogLevel::kDebug, "{}: using ssh for {}", destination_.host, settings_.wants_program);
    }
    boot(shared_.program->run(shared_.loop, destination_, shared_.command),
         [this](const Failure& failure) { fail(failure); });
  }

  void boot(std::unique_ptr<Carrier> carrier, std::function<void(Failure)> failed) {
    // Longer than the carrier's own limit, whose message is more exact.
    const Duration patience =
        std::max(settings_.timeout, shared_.options.connect_timeout) + std::chrono::seconds(3);
    timer_.cancel();
    bootstrap_ =
        std::make_unique<Bootstrap>(shared_.loop, std::move(carrier), shared_.image, patience,
                                    Outcome{outcome_.connected, std::move(failed)});
  }

  void fail_soon(const Failure& failure) {
    timer_.after({}, [this, failure] { fail(failure); });
  }
  void fail(const Failure& failure) { std::exchange(outcome_.failed, nullptr)(failure); }

  const Shared& shared_;
  const Destination destination_;
  const SshSettings settings_;
  Outcome outcome_;
  const TimePoint deadline_;
  Timer timer_;
  std::optional<Lookup> lookup_;
  std::optional<TcpDial> dial_;
  std::unique_ptr<Bootstrap> bootstrap_;
  std::unique_ptr<Link> local_;
};

class SshRoute : public Route {
 public:
  SshRoute(EventLoop& loop, const Options& options)
      : shared_{loop, options, AgentImage(options.agent_path), boot_command(shared_.image)} {
    const std::string& home = local_account().home;
    for (const auto& option : options.ssh_options) config_.add_option(option);
    config_.add_file(home + "/.ssh/config", home + "/.ssh", home);
    config_.add_file("/etc/ssh/ssh_config", "/etc/ssh", home);
    if (options.ssh_client == SshClient::kLibssh) return;
    if (const std::string path = find_program("ssh"); !path.empty()) {
      shared_.program.emplace(path, options);
    } else if (options.ssh_client == SshClient::kProgram) {
      throw Error("there is no ssh program on the PATH");
    }
  }

  std::unique_ptr<Request> start(const Destination& destination, Outcome outcome) override {
    SshSettings settings = make_ssh_settings(destination, shared_.options,
                                             config_.lookup(destination.host), local_account());
    return std::make_unique<SshAttempt>(shared_, destination, std::move(settings),
                                        std::move(outcome));
  }

 private:
  Shared shared_;
  SshConfig config_;
};

}  // namespace

std::unique_ptr<Route> make_ssh_route(EventLoop& loop, const Options& options) {
  return std::make_unique<SshRoute>(loop, options);
}

}  // namespace hvdrun::transport
