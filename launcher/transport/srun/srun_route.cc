#include "launcher/transport/srun/srun_route.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "launcher/protocol/environment.h"
#include "launcher/transport/dial_back/dial_back.h"

namespace hvdrun::transport {
namespace {

// srun reads these as flags. They give shares for each task, but an agent stands for all the ranks
// of its node. The stars also cover the variables of a heterogeneous job's components.
constexpr std::string_view kPerTaskVariables =
    "SLURM_CPUS_PER_TASK* SRUN_CPUS_PER_TASK* SLURM_CPUS_PER_GPU* SLURM_TRES_PER_TASK* "
    "SLURM_TRES_BIND* SLURM_GPU_BIND* SLURM_GPUS SLURM_GPUS_HET_* SLURM_GPUS_PACK_* "
    "SLURM_GPUS_PER_TASK* SLURM_GPUS_PER_SOCKET* SLURM_NTASKS_PER_GPU* SLURM_NTASKS_PER_TRES* "
    "SLURM_DISTRIBUTION* SLURM_LABELIO* SLURM_EXACT* SLURM_EXCLUSIVE*";

std::vector<std::string> srun_command(const std::vector<std::string>& hosts,
                                      const std::vector<std::string>& flags,
                                      const std::string& script) {
  std::vector<std::string> words = {"env"};
  for (const auto& [name, value] : protocol::own_environment()) {
    if (protocol::matches_any(name, kPerTaskVariables)) words.insert(words.end(), {"-u", name});
  }
  const std::string count = std::to_string(hosts.size());
  // The launcher notices a lost host itself, so Slurm need not end the step for one.
  words.insert(words.end(),
               {"srun", "--job-name=hvdrun", "--nodelist=" + join(hosts, ","), "--nodes=" + count,
                "--ntasks=" + count, "--ntasks-per-node=1", "--overlap", "--whole",
                "--cpu-bind=none", "--mpi=none", "--no-kill", "--kill-on-bad-exit=0", "--wait=0",
                "--export=ALL", "--input=none", "--output=all"});
  words.insert(words.end(), flags.begin(), flags.end());
  words.insert(words.end(), {"/bin/sh", "-c", script});
  return words;
}

std::optional<ConnectFailure> classify_srun_exit(int status, const std::string& errors) {
  if (status == 0) return std::nullopt;
  // srun's first error is the cause, and the later ones only follow from it.
  const size_t first = errors.find("srun: error: ");
  const std::string cause =
      first == std::string::npos ? errors : errors.substr(first, errors.find('\n', first) - first);
  return ConnectFailure{.message =
                            sformat("srun exited with code {}: {}", status, last_line(cause))};
}

class SrunRoute : public Route {
 public:
  SrunRoute(EventLoop& loop, const Options& options)
      : loop_(loop),
        options_(options),
        image_(options.agent_path),
        listener_(loop, image_, options),
        batching_(loop) {}

  [[nodiscard]] bool starts_all_at_once() const override { return true; }

  std::unique_ptr<ConnectAttempt> start(const Destination& destination, Outcome outcome) override {
    if (!options_.slurm.obstacle.empty()) throw Error(options_.slurm.obstacle);
    batching_.after({}, [this] { launch(); });
    return std::make_unique<Attempt>(*this, destination.host, std::move(outcome));
  }

 private:
  using Batch = std::map<std::string, DialBack*>;

  struct Attempt : DialBack {
    Attempt(SrunRoute& owner, const std::string& host, Outcome outcome)
        : DialBack(owner.loop_, owner.listener_, owner.options_.connect_timeout,
                   std::move(outcome)),
          route(owner) {
      route.batch_[host] = this;
      if (host == route.options_.slurm.own_node) mark_local();
      await_start({Cause::kTimeout, "Slurm has not started the job step yet",
                   "A prolog may be running there; --start-timeout sets how long to wait."});
    }
    ~Attempt() override {
      std::erase_if(route.batch_, [this](const auto& entry) { return entry.second == this; });
    }

    SrunRoute& route;
  };

  void launch() {
    auto batch = std::exchange(batch_, {});
    for (const discovery::SlurmNodeGroup& group : options_.slurm.groups) {
      Batch step;
      for (const std::string& node : group.nodes) step.insert(batch.extract(node));
      if (!step.empty()) start_step(step, group.srun_flags);
    }
    for (const auto& [host, attempt] : batch) attempt->fail({.message = "it is not in the job"});
  }

  void start_step(const Batch& batch, const std::vector<std::string>& flags) {
    std::vector<std::string> hosts;
    hosts.reserve(batch.size());
    for (const auto& [host, attempt] : batch) hosts.push_back(host);
    try {
      const std::string script = dial_back_script(image_, listener_.target(), "${SLURMD_NODENAME}");
      const auto starter = std::make_shared<AgentStarter>(
          loop_, run_carrier_program(loop_, "srun", srun_command(hosts, flags, script),
                                     classify_srun_exit));
      for (const auto& [host, attempt] : batch) attempt->await(starter, host);
    } catch (const Error& error) {
      for (const auto& [host, attempt] : batch) attempt->fail({.message = error.what()});
    }
  }

  EventLoop& loop_;
  const Options& options_;
  const AgentImage image_;
  DialBackListener listener_;
  Batch batch_;
  Timer batching_;
};

}  // namespace

std::unique_ptr<Route> make_srun_route(EventLoop& loop, const Options& options) {
  return std::make_unique<SrunRoute>(loop, options);
}

}  // namespace hvdrun::transport
