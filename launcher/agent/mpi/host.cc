// Starting mpirun on the first host, and its daemons on the others.

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "launcher/agent/mpi/commands.h"
#include "launcher/agent/mpi/helper_mailbox.h"
#include "launcher/agent/mpi/installation.h"
#include "launcher/agent/network/ports.h"
#include "launcher/agent/processes/descendants.h"
#include "launcher/agent/processes/spawn.h"
#include "launcher/protocol/mpi_plan.h"

namespace hvdrun::mpi {
namespace {

using protocol::Environment;

struct DaemonRequest {
  Flavor flavor = Flavor::kOpenMpi;
  std::string command;
  HVDRUN_WIRE_FIELDS(flavor, command)
};

Flavor ask_flavor(const std::string& mpirun, const Environment& environment) {
  Pipe output = make_pipe();
  const pid_t child = ::fork();
  if (child < 0) throw_errno("cannot run " + mpirun);
  if (child == 0) {
    ::dup2(output.write.get(), STDOUT_FILENO);
    ::dup2(output.write.get(), STDERR_FILENO);
    exec(mpirun, {mpirun, "--version"}, environment);
  }
  output.write.reset();
  std::string version;
  char block[4096];
  for (ssize_t got; (got = ::read(output.read.get(), block, sizeof block)) > 0;) {
    version.append(block, got);
  }
  ::waitpid(child, nullptr, 0);
  if (const auto flavor = parse_flavor(version)) return *flavor;
  throw Error(
      sformat("{} is not Open MPI, MPICH or Intel MPI; its --version says: {}\n"
              "  Name another in HVDRUN_MPIRUN, or use --gloo.",
              mpirun, last_line(version)));
}

/// Points TMPDIR at the plan's folder, so that the agent removes the files that the daemons leave.
void prepare(const HostPlan& plan, Flavor flavor, Environment& environment) {
  environment["PATH"] += ":" + plan.folder;  // Open MPI runs its remote shell by bare name.
  environment["TMPDIR"] = environment["HVDRUN_MPI_FOLDER"] = plan.folder;
  configure_daemon(flavor, plan.network, environment);
  Baseline::save(plan.folder, flavor, environment);
  const std::string self = own_executable();
  for (const char* name : {"/mpi-rsh", "/mpi-slot"}) {
    if (::symlink(self.c_str(), (plan.folder + name).c_str()) != 0) {
      throw_errno("cannot create " + plan.folder + name);
    }
  }
}

/// Runs a program until it fails, or until it and all its background processes have ended. A
/// SIGTERM from the agent kills them all: the ranks are gone, and MPI's own teardown takes seconds.
int supervise(const std::string& path, const std::vector<std::string>& argv,
              const Environment& environment) {
  sigset_t awaited;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGCHLD);
  sigaddset(&awaited, SIGTERM);
  ::sigprocmask(SIG_BLOCK, &awaited, nullptr);
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t child = agent::fork_child();
  if (child == 0) exec(path, argv, environment);

  bool stopping = false;
  while (true) {
    siginfo_t sender{};
    // A SIGTERM from anyone but the agent is a scheduler's, and the ranks may be saving.
    stopping |= ::sigwaitinfo(&awaited, &sender) == SIGTERM && sender.si_pid == ::getppid();
    if (stopping) agent::signal_descendants(SIGKILL);
    int status = 0;
    for (pid_t ended; (ended = ::waitpid(-1, &status, WNOHANG)) != 0;) {
      if (ended < 0) return 0;
      if (ended == child && status != 0 && !stopping) {
        return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
      }
    }
  }
}

}  // namespace

int run_host() {
  Environment environment = protocol::own_environment();
  HostPlan plan = plan_in(environment);
  const std::string mpirun = find_mpirun(plan.program, environment);
  // The daemons are in mpirun's folder, and Intel's mpirun script looks for them on the PATH.
  if (!mpirun.empty()) environment["PATH"].insert(0, mpirun.substr(0, mpirun.rfind('/')) + ":");

  if (plan.hosts.empty()) {
    const auto request = wire::decode<DaemonRequest>(
        HelperMailbox(environment).await("start", plan.network.address));
    prepare(plan, request.flavor, environment);
    return supervise("/bin/sh", {"sh", "-c", request.command}, environment);
  }

  if (mpirun.empty()) throw Error("there is no mpirun on the PATH");
  const Flavor flavor = ask_flavor(mpirun, environment);
  if (Network& network = plan.network; flavor == Flavor::kOpenMpi && network.low_port != 0) {
    // Open MPI's mpirun listens on every port that it is given, leaving none for the ranks.
    const protocol::PortRange range{static_cast<uint16_t>(network.low_port),
                                    static_cast<uint16_t>(network.high_port)};
    network.low_port = network.high_port = agent::listen_anywhere(range).port;
  }
  prepare(plan, flavor, environment);
  const std::string machines = plan.folder + "/machines";
  const Fd file(::open(machines.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file || !write_all(file.get(), host_list(plan.hosts, "\n") + "\n")) {
    throw_errno("cannot write " + machines);
  }
  auto argv = mpirun_arguments(flavor, {plan.hosts,
                                        plan.binding_args,
                                        plan.user_args,
                                        plan.folder + "/mpi-rsh",
                                        machines,
                                        {"/bin/sh", "-c", "exec \"$HVDRUN_MPI_FOLDER/mpi-slot\""}});
  // Given its full path, Open MPI would impose this host's prefix on the others.
  argv.insert(argv.begin(), mpirun.substr(mpirun.rfind('/') + 1));
  if (const int status = supervise(mpirun, argv, environment)) return status;
  // Slots outlast their ranks, so the launcher hears of this only if ranks are still running.
  throw Error("mpirun ended before the ranks did; one may have left without MPI_Finalize");
}

int run_remote_shell(const std::vector<std::string>& arguments) {
  const Environment environment = protocol::own_environment();
  const HostPlan plan = plan_in(environment);
  const auto is_option = [](const std::string& word) { return word.starts_with('-'); };
  const auto host = std::ranges::find_if_not(arguments, is_option);
  if (host == arguments.end()) throw Error("usage: mpi-rsh HOST COMMAND...");
  const auto first_word = std::find_if_not(host + 1, arguments.end(), is_option);
  const std::string command = daemon_command({first_word, arguments.end()}, plan.network);

  // Open MPI asks which syntax to use. For "sh" it would also read ~/.profile.
  if (command == "echo $SHELL") return write_all(STDOUT_FILENO, "/bin/bash\n") ? 0 : 1;
  if (std::ranges::find(plan.hosts, *host, &HostSlots::address) == plan.hosts.end()) {
    throw Error("mpirun asked for " + *host + ", which is not one of the job's addresses");
  }
  const DaemonRequest request{Baseline::load(plan.folder).flavor, command};
  const HelperMailbox mailbox(environment);
  mailbox.post("start", *host, wire::encode(request));
  // MPICH 4.3 fails if the remote shell exits before the daemon has connected. Open MPI limits how
  // many remote shells run at a time, so there the shell must exit at once.
  if (request.flavor == Flavor::kMpich) mailbox.await("started", *host);
  return 0;
}

}  // namespace hvdrun::mpi
