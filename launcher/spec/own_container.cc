#include "launcher/spec/own_container.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/fd.h"
#include "base/format.h"
#include "base/process_stat.h"
#include "base/text.h"
#include "device_probe/system_files.h"

namespace hvdrun::launcher {
namespace {

[[noreturn]] void serve_as_init(pid_t launcher, const sigset_t& signals) {
  for (;;) {
    siginfo_t info{};
    const int signal = ::sigwaitinfo(&signals, &info);
    // What comes from the terminal has reached the launcher already.
    if (signal > 0 && signal != SIGCHLD && info.si_code != SI_KERNEL) ::kill(launcher, signal);
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      if (pid == launcher)
        ::_exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    }
  }
}

}  // namespace

void leave_init_behind() {
  if (::getpid() != 1) return;
  sigset_t signals;
  sigset_t before;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2}) {
    sigaddset(&signals, signal);
  }
  ::sigprocmask(SIG_BLOCK, &signals, &before);
  const pid_t pid = ::fork();
  if (pid < 0) throw_errno("cannot fork");
  if (pid > 0) serve_as_init(pid, signals);
  ::sigprocmask(SIG_SETMASK, &before, nullptr);
}

protocol::Environment take_container_variables(protocol::Environment& variables) {
  const auto initial = protocol::parse_environment(read_file("/proc/1/environ").value_or(""));
  protocol::Environment taken;
  for (const auto& [name, value] : variables) {
    const bool unchanged = initial.contains(name) && initial.at(name) == value;
    const bool configures_job =
        name != "NCCL_VERSION" && protocol::matches_any(name, "HOROVOD_* HVDRUN_* NCCL_* OMP_*");
    if (protocol::describes_image(name) || (unchanged && !configures_job)) taken[name] = value;
  }
  for (const auto& [name, value] : taken) variables.erase(name);
  return taken;
}

std::string container_id() {
  constexpr size_t kStartTimeField = 19;
  const device_probe::SystemFiles files;
  const std::vector<std::string> fields = process_stat_fields(1);
  // Namespace numbers are reused, so the id includes the start time of process 1.
  return sformat("{} {} {}", files.text("/proc/sys/kernel/random/boot_id"),
                 files.link_name("/proc/self/ns/pid"),
                 fields.size() > kStartTimeField ? fields[kStartTimeField] : "");
}

void write_termination_log(std::string_view text, std::string_view path) {
  constexpr size_t kLimit = 4096;  // Kubernetes drops the start of a longer file.
  const std::string name(path.empty() ? "/dev/termination-log" : path);
  const int create = path.empty() ? 0 : O_CREAT;
  const Fd file(::open(name.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC | create, 0666));
  if (file) write_all(file.get(), text.substr(0, kLimit));
}

}  // namespace hvdrun::launcher
