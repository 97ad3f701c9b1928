#include "launcher/agent/processes/health_check.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "launcher/agent/processes/descendants.h"
#include "launcher/agent/processes/program_fault.h"
#include "launcher/agent/processes/spawn.h"

namespace hvdrun::agent {
namespace {

using protocol::HealthChecked;

constexpr size_t kCheckOutputBytes = size_t{8} << 10;
constexpr int kPollMilliseconds = 10;
// A longer gap between two polls means that the user had suspended the job, which does not count.
constexpr Duration kLongestGap = std::chrono::seconds(1);
// A command that is stuck in a GPU driver does not die, and must still be reported.
constexpr auto kCheckKillWaitLimit = std::chrono::seconds(2);

/// Appends available output to `tail`, and closes the pipe at end of file. False if nothing was
/// read.
bool read_output(Fd& pipe, std::string& tail) {
  char buffer[size_t{64} << 10];
  const ssize_t count = ::read(pipe.get(), buffer, sizeof buffer);
  if (count == 0) pipe.reset();
  if (count <= 0) return false;
  tail.append(buffer, count);
  if (tail.size() > kCheckOutputBytes) tail.erase(0, tail.size() - kCheckOutputBytes);
  return true;
}

HealthChecked wait_for_shell(pid_t shell, Fd& output, Duration time_left) {
  HealthChecked result;
  int status = 0;
  while (::waitpid(shell, &status, WNOHANG) != shell) {
    if (time_left <= Duration()) {
      result.timed_out = true;
      return result;
    }
    const TimePoint before = Clock::now();
    pollfd readable{.fd = output.get(), .events = POLLIN};
    if (::poll(&readable, 1, kPollMilliseconds) > 0) read_output(output, result.output);
    time_left -= std::min<Duration>(Clock::now() - before, kLongestGap);
  }
  if (WIFSIGNALED(status)) {
    result.signal = WTERMSIG(status);
  } else {
    result.code = WEXITSTATUS(status);
  }
  return result;
}

HealthChecked run_check(const protocol::CheckHealth& request,
                        const protocol::Environment& environment, const std::string& directory) {
  // Daemons that the command starts stay below this process.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  Pipe output = make_pipe();
  const pid_t shell = spawn({.command = {"/bin/sh", "-c", request.command},
                             .environment = environment,
                             .directory = directory,
                             .output = output.write.get(),
                             .errors = output.write.get()});
  output.write.reset();
  set_nonblocking(output.read.get());
  // A scheduler's signal to every process of the job must not leave the check without an answer.
  for (const int signal : {SIGUSR1, SIGUSR2}) std::signal(signal, SIG_IGN);
  HealthChecked result = wait_for_shell(shell, output.read, from_seconds(request.limit_seconds));
  kill_descendants(kCheckKillWaitLimit);
  while (read_output(output.read, result.output)) continue;
  return result;
}

}  // namespace

HealthCheck::HealthCheck(EventLoop& loop, const protocol::CheckHealth& request,
                         const protocol::Environment& environment, const std::string& directory,
                         std::function<void(const HealthChecked&)> done)
    : call_(
          loop,
          [&] {
            try {
              return wire::encode(run_check(request, environment, directory));
            } catch (const Error& error) {
              return wire::encode(HealthChecked{.code = kCannotRun, .output = error.what()});
            }
          },
          [done = std::move(done)](const std::string& answer) {
            done(answer.empty() ? HealthChecked{.signal = SIGKILL}
                                : wire::decode<HealthChecked>(answer));
          }) {}

}  // namespace hvdrun::agent
