#include "launcher/transport/srun/srun_route.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "launcher/transport/dial_back/dial_back.h"

namespace hvdrun::transport {
namespace {

std::vector<std::string> srun_command(const std::vector<std::string>& hosts,
                                      const std::string& script) {
  std::vector<std::string> words = {"env"};
  // The allocation's shares are per rank, and an agent stands for all the ranks of its node.
  for (const char* name :
       {"SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_GPUS_PER_TASK",
        "SLURM_NTASKS_PER_GPU", "SLURM_DISTRIBUTION", "SLURM_LABELIO", "SLURM_EXACT"}) {
    words.insert(words.end(), {"-u", name});
  }
  const std::string count = std::to_string(hosts.size());
  words.insert(words.end(),
               {"srun", "--job-name=hvdrun", "--nodelist=" + join(hosts, ","), "--nodes=" + count,
                "--ntasks=" + count, "--ntasks-per-node=1", "--overlap", "--whole",
                "--cpu-bind=none", "--mpi=none", "--kill-on-bad-exit=0", "--wait=0", "--export=ALL",
                "--input=none", "--output=all", "/bin/sh", "-c", script});
  return words;
}

std::optional<Failure> classify_srun_exit(int status, const std::string& errors) {
  if (status == 0) return std::nullopt;
  return Failure{.message = sformat("srun exited with code {}: {}", status, last_line(errors)),
                 .hint = "To use SSH instead, list the hosts with -H or --hostfile."};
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

  std::unique_ptr<Request> start(const Destination& destination, Outcome outcome) override {
    batching_.after({}, [this] { launch(); });
    return std::make_unique<Attempt>(*this, destination.host, std::move(outcome));
  }

 private:
  struct Attempt : DialBack {
    Attempt(SrunRoute& owner, const std::string& host, Outcome outcome)
        : DialBack(owner.loop_, owner.listener_, owner.options_.connect_timeout,
                   std::move(outcome)),
          route(owner) {
      route.batch_[host] = this;
    }
    ~Attempt() override {
      std::erase_if(route.batch_, [this](const auto& entry) { return entry.second == this; });
    }

    SrunRoute& route;
  };

  void launch() {
    const auto batch = std::exchange(batch_, {});
    if (batch.empty()) return;
    std::vector<std::string> hosts;
    hosts.reserve(batch.size());
    for (const auto& [host, attempt] : batch) hosts.push_back(host);
    try {
      const std::string script = dial_back_script(image_, listener_.target(), "${SLURMD_NODENAME}");
      const auto starter = std::make_shared<Starter>(
          loop_,
          run_carrier_program(loop_, "srun", srun_command(hosts, script), classify_srun_exit));
      for (const auto& [host, attempt] : batch) attempt->await(starter, host);
    } catch (const Error& error) {
      for (const auto& [host, attempt] : batch) attempt->fail({.message = error.what()});
    }
  }

  EventLoop& loop_;
  const Options& options_;
  const AgentImage image_;
  DialBackListener listener_;
  std::map<std::string, DialBack*> batch_;
  Timer batching_;
};

}  // namespace

std::unique_ptr<Route> make_srun_route(EventLoop& loop, const Options& options) {
  return std::make_unique<SrunRoute>(loop, options);
}

}  // namespace hvdrun::transport
