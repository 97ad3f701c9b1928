#include "launcher/transport/exec/scheduler_route.h"

#include <algorithm>
#include <utility>

#include "base/crypto.h"
#include "base/format.h"
#include "base/shell_words.h"
#include "base/text.h"
#include "launcher/protocol/task_identity.h"
#include "launcher/transport/dial_back/dial_back.h"

namespace hvdrun::transport {
namespace {

using Words = std::vector<std::string>;

struct Program {
  std::string_view name;
  /// The words before the host's name.
  std::string_view flags;
  /// PBS's task manager runs an argument vector, and sends its output to the job's files. The
  /// other programs act as rsh does: they give a line to a shell, and return its output.
  bool uses_task_manager;
  std::string_view advice;
};

constexpr std::string_view kSeeJobOutput = "What the task printed is in the job's output files.";

// Torque's `pbsdsh -o` would return the output, but takes it from whoever connects to its port.
constexpr Program kPrograms[] = {
    {"pbs_tmrsh", "", true, kSeeJobOutput},
    {"pbsdsh", "-h", true, kSeeJobOutput},
    {"blaunch", "-n", false, "blaunch works only inside a running job."},
    {"qrsh", "-inherit -nostdin", false,
     "The job's parallel environment must have control_slaves TRUE."}};

Words task_manager_command(const Words& starter, const std::string& script) {
  const std::string nonce = to_hex(crypto::random_bytes(16));
  // The agent's report of its key will not arrive, so a shell on this side makes that report.
  Words words = {"/bin/sh", "-c", R"(echo "$0"; exec "$@")",
                 sformat("{}key {}", kBootMarker, fingerprint(task_identity(nonce).certificate))};
  words.insert(words.end(), starter.begin(), starter.end());
  // PBS sets OMP_NUM_THREADS in every task. A value of the user's own comes with the job.
  words.insert(words.end(), {"/bin/sh", "-c",
                             sformat("unset OMP_NUM_THREADS; export {}={}; {}", kTaskNonceVariable,
                                     nonce, script)});
  return words;
}

Words rsh_command(const Words& starter, const std::string& script) {
  // blaunch copies its own variables to the task, and this host's mask is wrong for another.
  Words words = {"env"};
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
                           "ZE_AFFINITY_MASK"}) {
    words.insert(words.end(), {"-u", name});
  }
  words.insert(words.end(), starter.begin(), starter.end());
  words.push_back("exec /bin/sh -c " + shell_quote(script));
  return words;
}

class SchedulerRoute : public Route {
 public:
  SchedulerRoute(EventLoop& loop, const Options& options, const Program& program)
      : loop_(loop), options_(options), program_(program), image_(options.agent_path) {}

  std::unique_ptr<ConnectAttempt> start(const Destination& destination, Outcome outcome) override {
    if (!listener_) listener_.emplace(loop_, image_, options_);
    auto attempt =
        std::make_unique<DialBack>(loop_, *listener_, options_.connect_timeout, std::move(outcome));
    attempt->await(std::make_shared<AgentStarter>(loop_, run(destination.host)), "");
    return attempt;
  }

 private:
  std::unique_ptr<Carrier> run(const std::string& host) {
    Words starter = split_copy(program_.flags, " ");
    starter.insert(starter.begin(), options_.remote_exec.front());
    starter.push_back(host);
    // Any end before the agent has connected is a failure. pbsdsh exits with 0 whatever happened.
    const auto classify = [&program = program_](int status, const std::string& errors) {
      const std::string words = last_line(errors);
      return std::optional(ConnectFailure{
          .message = sformat("{} exited with code {}{}{}", program.name, status,
                             words.empty() ? "" : ": ", words),
          .hint = sformat("{} To use SSH instead, add --remote-exec 'ssh {{host}} {{command}}'.",
                          program.advice)});
    };
    const auto command = program_.uses_task_manager ? task_manager_command : rsh_command;
    const std::string script = dial_back_script(image_, listener_->target(), "");
    return run_carrier_program(loop_, std::string(program_.name), command(starter, script),
                               classify);
  }

  EventLoop& loop_;
  const Options& options_;
  const Program& program_;
  const AgentImage image_;
  std::optional<DialBackListener> listener_;
};

}  // namespace

std::unique_ptr<Route> make_scheduler_route(EventLoop& loop, const Options& options) {
  if (options.remote_exec.size() != 1) return nullptr;
  const std::string& path = options.remote_exec.front();
  const auto* program =
      std::ranges::find(kPrograms, path.substr(path.rfind('/') + 1), &Program::name);
  if (program == std::end(kPrograms)) return nullptr;
  return std::make_unique<SchedulerRoute>(loop, options, *program);
}

}  // namespace hvdrun::transport
