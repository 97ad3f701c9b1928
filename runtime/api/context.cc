#include "runtime/api/context.h"

#include <pthread.h>

#include <cstdlib>
#include <numeric>

#include "runtime/api/exit_wait.h"
#include "runtime/api/job_plan.h"

namespace hvdrun::runtime {
namespace {

/// The engines that still have work: those of open contexts, and those that coordinate others.
struct Registry {
  std::mutex mutex;
  std::vector<std::shared_ptr<Engine>> engines;
  std::shared_ptr<FailureReporter> last_reporter;
  bool has_exit_handler = false;
};

// Never destroyed: other threads may still call us while the process exits.
Registry* registry = new Registry;

void forget_contexts_in_child() {
  for (const auto& engine : registry->engines) engine->after_fork_in_child();
  registry = new Registry;
}

void exit_handler(int status, void* owner) {
  if (owner == registry) Context::exit_all(status);
}

void keep(const std::shared_ptr<Engine>& engine) {
  static std::once_flag once;
  std::call_once(once, [] {
    ::pthread_atfork([] { registry->mutex.lock(); }, [] { registry->mutex.unlock(); },
                     forget_contexts_in_child);
  });
  const std::lock_guard lock(registry->mutex);
  registry->engines.push_back(engine);
  if (!std::exchange(registry->has_exit_handler, true)) ::on_exit(exit_handler, registry);
}

std::vector<std::shared_ptr<Engine>> kept_engines() {
  const std::lock_guard lock(registry->mutex);
  return registry->engines;
}

void close_finished_engines() {
  for (const auto& engine : kept_engines()) {
    if (!engine->is_finished()) continue;
    engine->close();
    const std::lock_guard lock(registry->mutex);
    std::erase(registry->engines, engine);
  }
}

/// A program that opens another context has got over the failure of the one before.
void withdraw_earlier_failure(std::shared_ptr<FailureReporter> reporter) {
  std::unique_lock lock(registry->mutex);
  std::swap(reporter, registry->last_reporter);
  lock.unlock();
  if (reporter && reporter->call_aborted()) reporter->withdraw();
}

class CallerBootstrap : public Bootstrap {
 public:
  explicit CallerBootstrap(const hvdrun_context_options& options) : options_(options) {}

  std::string meet(const std::string& invitation, const WaitLimit& /*wait_limit*/) override {
    hvdrun_bytes bytes{invitation.data(), invitation.size()};
    if (options_.meet(options_.user, &bytes) != 0) throw Interrupted();
    return {bytes.data, bytes.size};
  }

 private:
  const hvdrun_context_options& options_;
};

/// What the starter says about this process, if the context's ranks are the ones that it started.
std::optional<job::Plan> plan_of_same_ranks(const hvdrun_context_options& options) try {
  job::Plan plan(hvdrun_init_options{});
  const Starter& starter = plan.starter;
  if (starter.worker || starter.rank != options.rank || starter.size != options.size)
    return std::nullopt;
  plan.launched.resize(options.size);
  std::iota(plan.launched.begin(), plan.launched.end(), 0);
  return plan;
} catch (const InputError&) {
  return std::nullopt;  // A context does not depend on a starter's variables.
}

Settings read_settings() {
  Settings settings = Settings::from_environment();
  if (settings.interface.empty()) {
    const std::string interfaces = variable("GLOO_SOCKET_IFNAME").value_or("");
    settings.interface = interfaces.substr(0, interfaces.find(','));
  }
  return settings;
}

}  // namespace

Context::Context(const hvdrun_context_options& options) {
  if (options.rank < 0 || options.rank >= options.size || options.meet == nullptr)
    throw InputError("a context needs a rank that is below its size, and a way to meet");
  close_finished_engines();
  const Settings settings = read_settings();
  const std::optional<job::Plan> plan = plan_of_same_ranks(options);
  Access access{.one_host = plan && plan->on_one_host()};
  if (variable("HVDRUN_SECRET") || variable("HVDRUN_SECRET_FILE"))
    access.key = SharedKey::of_user("context");
  WaitLimit wait_limit;
  if (options.interrupted != nullptr)
    wait_limit.interrupted = [&] { return options.interrupted(options.user) != 0; };

  CallerBootstrap bootstrap(options);
  engine_ = std::make_shared<Engine>(
      connect_ranks(bootstrap, options.rank, options.size, settings, wait_limit, access), nullptr,
      std::nullopt);
  const auto reporter = plan ? plan->make_reporter() : std::make_shared<FailureReporter>();
  engine_->start(settings, {}, wait_limit, reporter);
  keep(engine_);
  if (plan) withdraw_earlier_failure(reporter);
}

const std::shared_ptr<Engine>& Context::engine() const {
  engine_->require_own_process();
  return engine_;
}

bool Context::leave(Leaving how, TimePoint deadline) const {
  if (engine_->is_inherited()) return true;
  if (engine_->stop(how, deadline) == HVDRUN_PENDING) return false;
  // At exit, the other ranks are yet to hear the status.
  if (how != Leaving::kAtExit) close_finished_engines();
  return true;
}

void Context::abort() const {
  if (engine_->is_inherited()) return;
  engine_->close();
  close_finished_engines();
}

void Context::exit_all(int status) {
  std::vector<Engine*> coordinators;
  const std::vector<std::shared_ptr<Engine>> engines = kept_engines();
  for (const auto& engine : engines) {
    engine->stop(Leaving::kAtExit);
    if (status != 0) engine->announce_exit(Exit::Kind::kFailed);
    if (status == 0 && !engine->is_finished()) coordinators.push_back(engine.get());
  }
  wait_at_exit(coordinators, Exit::Kind::kAfterAllLeave);
}

}  // namespace hvdrun::runtime
