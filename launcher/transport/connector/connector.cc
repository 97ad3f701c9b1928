#include <unistd.h>

#include <list>
#include <random>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "launcher/protocol/account.h"
#include "launcher/protocol/tls_identity.h"
#include "launcher/transport/connector/connector.h"
#include "launcher/transport/connector/retry.h"
#include "launcher/transport/exec/exec_route.h"
#include "launcher/transport/local/local.h"
#include "launcher/transport/port/port_route.h"
#include "launcher/transport/srun/srun_route.h"
#include "launcher/transport/ssh/ssh_program.h"
#include "launcher/transport/ssh/ssh_route.h"

namespace hvdrun::transport {
namespace {

void check_options(const Options& options) {
  const std::string& identity = options.ssh_identity_file;
  if (!identity.empty() && ::access(identity.c_str(), R_OK) != 0) {
    throw InputError(sformat("cannot read the SSH identity file {}: {}", identity, errno_text()));
  }
  if (options.agent_port != 0) read_shared_key(options.agent_key_file);
  check_ssh_options(options.ssh_options);
}

/// Names end up in other programs' arguments, and through ProxyCommand in a shell.
void check_names(const Destination& destination) {
  for (const auto& name : {destination.host, destination.user}) {
    if (name.starts_with('-') ||
        name.find_first_of(" \t\r\n'\"`$;&|<>(){}*?") != std::string::npos) {
      throw Error(sformat("'{}' is not a valid host or user name", name));
    }
  }
}

bool starts_as_child(const Options& options, const Destination& destination) {
  if (options.route) return false;
  const discovery::SlurmNodes& slurm = options.slurm;
  if (slurm.groups.empty() && destination.host == slurm.own_node) return true;
  // In a step, this machine's ranks get the same resources and signals as all others.
  const bool in_step =
      !slurm.groups.empty() && (slurm.controller_answered || slurm.groups.front().nodes.size() > 1);
  return !in_step && needs_no_login(destination) && is_this_machine(destination.host);
}

}  // namespace

class Connector::Impl {
 public:
  class Dial;

  Impl(EventLoop& loop, Options options)
      : loop_(loop), options_(std::move(options)), admission_(loop) {
    if (options_.agent_path.empty()) options_.agent_path = default_agent_path();
    if (options_.agent_key_file.empty()) options_.agent_key_file = default_agent_key_file();
    check_options(options_);
  }

 private:
  void admit_soon() {
    admission_.after({}, [this] { admit(); });
  }
  void admit();

  /// Made on first use, so that a local job reads no SSH files.
  Route& route() {
    if (options_.route) return *options_.route;
    const auto make = options_.agent_port != 0         ? make_port_route
                      : !options_.remote_exec.empty()  ? make_exec_route
                      : !options_.slurm.groups.empty() ? make_srun_route
                                                       : make_ssh_route;
    if (!route_) route_ = make(loop_, options_);
    return *route_;
  }

  EventLoop& loop_;
  Options options_;
  std::unique_ptr<Route> route_;
  std::list<Dial*> queue_;
  int in_flight_ = 0;
  Timer admission_;
  std::minstd_rand random_{std::random_device()()};
};

/// The attempts to connect to one host. Until it calls back, a Dial is queued, in flight or waiting
/// to retry.
class Connector::Impl::Dial : public ConnectAttempt {
 public:
  Dial(Impl& owner, Destination destination, Callbacks callbacks)
      : owner_(owner),
        destination_(std::move(destination)),
        callbacks_(std::move(callbacks)),
        timer_(owner.loop_) {
    enqueue();
  }

  ~Dial() override {
    owner_.queue_.remove(this);
    end_attempt();
  }

  /// Never calls back directly.
  void begin_attempt() {
    in_flight_ = true;
    ++owner_.in_flight_;
    try {
      check_names(destination_);
      if (starts_as_child(owner_.options_, destination_)) {
        local_ = start_local_agent(owner_.loop_, owner_.options_.agent_path);
        return timer_.after({}, [this] { succeed(std::move(local_)); });
      }
      attempt_ = owner_.route().start(
          destination_,
          {[this](std::unique_ptr<Link> link) { succeed(std::move(link)); },
           [this](const ConnectFailure& failure) { fail(failure); }, callbacks_.retrying});
    } catch (const Error& error) {
      timer_.after({},
                   [this, failure = ConnectFailure{.message = error.what()}] { fail(failure); });
    }
  }

 private:
  void enqueue() {
    if (owner_.route_) owner_.route_->host_queued();
    owner_.queue_.push_back(this);
    owner_.admit_soon();
  }

  void end_attempt() {
    attempt_.reset();
    if (!std::exchange(in_flight_, false)) return;
    --owner_.in_flight_;
    owner_.admit_soon();
  }

  void succeed(std::unique_ptr<Link> link) {
    end_attempt();
    log(LogLevel::kDebug, "{}: agent started ({})", destination_.host, link->kind());
    std::exchange(callbacks_.connected, nullptr)(std::move(link));
  }

  void fail(const ConnectFailure& failure) {
    end_attempt();
    const RetryState state{++failures_, Clock::now() - began_, owner_.options_.wait_for_hosts};
    const double jitter = std::uniform_real_distribution()(owner_.random_);
    const auto pause = retry_pause(failure.cause, state, jitter);
    if (!pause) return std::exchange(callbacks_.failed, nullptr)(failure);

    log(LogLevel::kDebug, "{}: {}; trying again", destination_.host, failure.message);
    timer_.after(*pause, [this] { enqueue(); });
    if (const auto retrying = callbacks_.retrying) retrying(failure);
  }

  Impl& owner_;
  const Destination destination_;
  Callbacks callbacks_;
  const TimePoint began_ = Clock::now();
  int failures_ = 0;
  bool in_flight_ = false;
  Timer timer_;
  std::unique_ptr<ConnectAttempt> attempt_;
  std::unique_ptr<Link> local_;
};

void Connector::Impl::admit() {
  while (!queue_.empty() &&
         (in_flight_ < options_.fan_out || (route_ && route_->starts_all_at_once()))) {
    Dial* next = queue_.front();
    queue_.pop_front();
    next->begin_attempt();
  }
}

Connector::Connector(EventLoop& loop, Options options)
    : impl_(std::make_unique<Impl>(loop, std::move(options))) {}

Connector::~Connector() = default;

std::unique_ptr<ConnectAttempt> Connector::connect(Destination destination, Callbacks callbacks) {
  return std::make_unique<Impl::Dial>(*impl_, std::move(destination), std::move(callbacks));
}

}  // namespace hvdrun::transport
