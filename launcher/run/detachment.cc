#include "launcher/run/detachment.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/format.h"
#include "base/paths.h"
#include "base/text.h"
#include "launcher/protocol/mpi_plan.h"
#include "launcher/protocol/signal_name.h"
#include "launcher/run/own_process.h"
#include "launcher/spec/wording.h"
#include "launcher/status/status_socket.h"

namespace hvdrun::launcher {
namespace {

/// The child's first message. With mpirun, the text of Detachment::settle() follows.
struct Release {
  char id[32] = {};  ///< Empty if the launcher has exited without sending this.
  bool through_mpirun = false;
};

volatile sig_atomic_t launcher_pid = 0;
volatile sig_atomic_t passed_signal = 0;

void pass_on(int signal) {
  const int error = errno;
  passed_signal = signal;
  ::kill(launcher_pid, signal);
  errno = error;
}

void pass_on_stop_signals(pid_t launcher) {
  launcher_pid = launcher;
  for (const int signal : handled_signals()) {
    if (signal != SIGTSTP && signal != SIGUSR1 && signal != SIGUSR2) std::signal(signal, pass_on);
  }
}

/// Returns 0 at the pipe's end.
size_t read_some(const Fd& pipe, void* buffer, size_t size) {
  for (;;) {
    const ssize_t got = ::read(pipe.get(), buffer, size);
    if (got >= 0 || errno != EINTR) return std::max<ssize_t>(got, 0);
  }
}

/// An agent handles requests in order, so an agent that describes its ranks has started them.
std::vector<RankRow> ask_agents(pid_t launcher) try {
  return query_status(launcher, StatusRequest::kTable).value_or(JobStatus{}).ranks;
} catch (const Error&) {
  return {};  // The launcher is too busy to answer, but it has sent the orders.
}

/// Returns why mpirun did not start the ranks, or nothing if it did.
std::string await_mpirun(pid_t launcher, const Fd& pipe) {
  const auto is_seen = [](const RankRow& row) { return row.snapshot.has_value(); };
  const auto waits = [](const RankRow& row) {
    return row.snapshot && row.snapshot->command == mpi::kWaitingRankName;
  };
  for (pollfd settled{.fd = pipe.get(), .events = POLLIN}; ::poll(&settled, 1, 10) <= 0;) {
    const std::vector<RankRow> ranks = ask_agents(launcher);
    if (std::ranges::any_of(ranks, is_seen) && std::ranges::none_of(ranks, waits)) return "";
  }
  std::string failure;
  char block[4096];
  while (const size_t got = read_some(pipe, block, sizeof block)) failure.append(block, got);
  return failure;
}

int await_exit(pid_t launcher) {
  int status = 0;
  while (::waitpid(launcher, &status, 0) < 0 && errno == EINTR) {
  }
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  announce("the launcher was ended by " + protocol::signal_name(WTERMSIG(status)));
  return 128 + WTERMSIG(status);
}

int stand_in_for(pid_t launcher, const Fd& pipe) {
  pass_on_stop_signals(launcher);
  Release release;
  read_some(pipe, &release, sizeof release);
  const std::string id = release.id;
  if (id.empty()) return await_exit(launcher);
  if (!release.through_mpirun) {
    ask_agents(launcher);
  } else if (const std::string failure = await_mpirun(launcher, pipe); !failure.empty()) {
    announce(failure);
    return await_exit(launcher);
  }
  if (passed_signal != 0) {
    announce(sformat("stopping job {}, which had just started, for {}", id,
                     protocol::signal_name(passed_signal)));
    await_exit(launcher);
    return 128 + passed_signal;
  }
  const bool printed = write_all(STDOUT_FILENO, id + "\n");
  if (!printed || ::isatty(STDERR_FILENO) != 0) {
    announce(sformat("the job runs on; `hvdrun attach {}` follows it", id));
  }
  return 0;
}

std::vector<Fd> take_inherited_descriptors() {
  std::vector<Fd> inherited;
  for (const std::string& path : expand_glob("/proc/self/fd/*")) {
    const auto fd = static_cast<int>(parse_integer(path.substr(path.rfind('/') + 1)).value_or(0));
    // Our own descriptors are close-on-exec, which an inherited descriptor cannot be.
    if (fd <= STDERR_FILENO || ::fcntl(fd, F_GETFD) != 0) continue;
    ::fcntl(fd, F_SETFD, FD_CLOEXEC);
    inherited.emplace_back(fd);
  }
  return inherited;
}

/// A file is opened anew, so that rank 0 can read it without moving the caller's position.
Fd detached_input() {
  struct stat input{};
  ::fstat(STDIN_FILENO, &input);
  if (S_ISREG(input.st_mode)) {
    Fd file(::open("/proc/self/fd/0", O_RDONLY | O_CLOEXEC));
    if (file && ::lseek(file.get(), ::lseek(STDIN_FILENO, 0, SEEK_CUR), SEEK_SET) >= 0) return file;
  }
  int waiting = 0;
  if (::isatty(STDIN_FILENO) == 0 && ::ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 &&
      waiting > 0) {
    announce("warning: a detached job does not get this input; redirect it from a file");
  }
  return Fd(::open("/dev/null", O_RDONLY | O_CLOEXEC));
}

}  // namespace

Detachment::Detachment() {
  const Fd input = detached_input();
  const Fd nowhere(::open("/dev/null", O_WRONLY | O_CLOEXEC));
  if (!input || !nowhere) throw_errno("cannot open /dev/null");
  Pipe pipe = make_pipe();
  const pid_t pid = ::fork();
  if (pid < 0) throw_errno("cannot fork");
  if (pid > 0) {
    pipe.write.reset();
    ::_exit(stand_in_for(pid, pipe.read));
  }
  ::setsid();
  to_parent_ = std::move(pipe.write);
  inherited_ = take_inherited_descriptors();
  callers_stderr_.reset(::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
  ::dup2(input.get(), STDIN_FILENO);
  ::dup2(nowhere.get(), STDOUT_FILENO);
  ::dup2(nowhere.get(), STDERR_FILENO);
}

void Detachment::show(std::string_view line) {
  const std::lock_guard lock(mutex_);
  if (callers_stderr_) write_all(callers_stderr_.get(), line);
}

void Detachment::release(const std::string& id, bool through_mpirun) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(released_, true)) return;
  callers_stderr_.reset();
  inherited_.clear();
  Release release{.through_mpirun = through_mpirun};
  id.copy(release.id, sizeof release.id - 1);
  write_all(to_parent_.get(), {reinterpret_cast<const char*>(&release), sizeof release});
  if (!through_mpirun) to_parent_.reset();
}

void Detachment::settle(const std::string& failure) {
  if (!released_ || !to_parent_) return;
  write_all(to_parent_.get(), failure);
  to_parent_.reset();
}

}  // namespace hvdrun::launcher
