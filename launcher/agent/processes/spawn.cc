#include "launcher/agent/processes/spawn.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/error.h"
#include "base/fd.h"
#include "base/format.h"
#include "device_probe/system_files.h"
#include "launcher/agent/processes/program_fault.h"

namespace hvdrun::agent {
namespace {

[[noreturn]] void give_up(int status, const std::string& message) {
  write_all(STDERR_FILENO, sformat("hvdrun: {}\n", message));
  ::_exit(status);
}

void bind_to(const std::vector<int>& cpus) {
  const int count = *std::max_element(cpus.begin(), cpus.end()) + 1;
  const size_t size = CPU_ALLOC_SIZE(count);
  cpu_set_t* set = CPU_ALLOC(count);
  CPU_ZERO_S(size, set);
  for (const int cpu : cpus) CPU_SET_S(cpu, size, set);
  if (::sched_setaffinity(0, size, set) != 0)
    give_up(kCannotRun, "cannot bind to CPUs: " + errno_text());
  CPU_FREE(set);
}

[[noreturn]] void become(const SpawnOptions& options) {
  if (options.input >= 0) ::dup2(options.input, STDIN_FILENO);
  ::dup2(options.output, STDOUT_FILENO);
  ::dup2(options.errors, STDERR_FILENO);
  close_other_descriptors();
  if (::chdir(options.directory.c_str()) != 0) {
    give_up(kCannotRun, sformat("cannot enter {}: {}", options.directory, errno_text()));
  }
  if (!options.cpus.empty()) bind_to(options.cpus);
  replace_environment(options.environment);
  // Under Yama only ancestors may read a process. This admits py-spy, a child of the agent.
  ::prctl(PR_SET_PTRACER, static_cast<unsigned long>(::getppid()), 0UL, 0UL, 0UL);

  std::vector<char*> argv;
  argv.reserve(options.command.size() + 1);
  for (const std::string& word : options.command) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);
  ::execvp(argv[0], argv.data());
  const int code = errno;
  // The probe found no fault, so the file has probably changed since.
  const ProgramFault fault =
      look_up_program(options.command[0], options.environment)
          .fault.value_or(ProgramFault{code == ENOENT ? kNotFound : kCannotRun, errno_text(code)});
  give_up(fault.status, sformat("cannot run {}: {}", options.command[0], fault.reason));
}

}  // namespace

pid_t fork_child() {
  // Block signals until the child has reset the agent's handlers. Otherwise a signal for the child
  // would be handled as one for the agent.
  sigset_t signals;
  sigset_t before;
  sigfillset(&signals);
  ::sigprocmask(SIG_SETMASK, &signals, &before);
  const pid_t parent = ::getpid();
  const pid_t pid = ::fork();
  if (pid != 0) {
    const int code = errno;
    ::sigprocmask(SIG_SETMASK, &before, nullptr);
    if (pid < 0) throw_errno("cannot start a process", code);
    return pid;
  }
  ::setsid();
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent) ::_exit(1);
  // posix_spawn() leaves glibc's own two signals ignored, and sigaction() will not touch them.
  const uint64_t default_action[8] = {};
  for (int signal = 1; signal < NSIG; ++signal) {
    ::syscall(SYS_rt_sigaction, signal, default_action, nullptr, (NSIG - 1) / 8);
  }
  sigemptyset(&signals);
  ::sigprocmask(SIG_SETMASK, &signals, nullptr);
  return 0;
}

pid_t spawn(const SpawnOptions& options) {
  const pid_t pid = fork_child();
  if (pid == 0) become(options);
  return pid;
}

PipedChild spawn_piped(SpawnOptions options, bool takes_input) {
  Pipe input = takes_input ? make_pipe() : Pipe{};
  Pipe output = make_pipe();
  Pipe errors = make_pipe();
  options.input = input.read.get();
  options.output = output.write.get();
  options.errors = errors.write.get();
  return {spawn(options), std::move(input.write), std::move(output.read), std::move(errors.read)};
}

void close_other_descriptors() {
#ifdef SYS_close_range
  if (::syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0) == 0) return;
#endif
  for (const std::string& name : device_probe::SystemFiles().list("/proc/self/fd")) {
    if (const int fd = std::stoi(name); fd > STDERR_FILENO) ::close(fd);
  }
}

void replace_environment(const protocol::Environment& environment) {
  ::clearenv();
  for (const auto& [name, value] : environment) ::setenv(name.c_str(), value.c_str(), 1);
}

}  // namespace hvdrun::agent
