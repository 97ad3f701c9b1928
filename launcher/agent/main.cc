#include <fcntl.h>
#include <unistd.h>

#include <string_view>

#include "base/format.h"
#include "device_probe/probe.h"
#include "launcher/agent/agent.h"
#include "launcher/agent/mpi/commands.h"
#include "launcher/agent/network/commands.h"
#include "launcher/agent/processes/keeper.h"

namespace hvdrun::agent {
namespace {

/// Moves a standard stream to a private descriptor and puts /dev/null in its place, so that
/// children and libraries that print cannot use the stream.
Fd take_stream(int fd) {
  Fd taken(::fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  const Fd null(::open("/dev/null", O_RDWR | O_CLOEXEC));
  if (!taken || !null || ::dup2(null.get(), fd) < 0) throw_errno("cannot take over its stream");
  return taken;
}

int serve(char** argv) {
  // The keeper holds the stream too, so the launcher sees its end only after the clean-up.
  const Fd from_launcher = take_stream(STDIN_FILENO);
  const Fd to_launcher = take_stream(STDOUT_FILENO);
  Scratch scratch;
  return run_with_keeper(argv, from_launcher.get(), [&](const Fd& keeper) {
    Agent(from_launcher.get(), to_launcher.get(), keeper.get(), scratch).run();
    return 0;
  });
}

int run(int argc, char** argv) {
  if (const auto status = mpi::run_command(argc, argv)) return *status;
  if (const auto status = transport::run_agent_command(argc, argv)) return *status;
  if (argc == 1 && !::isatty(STDIN_FILENO)) return serve(argv);
  if (argc == 2 && std::string_view(argv[1]) == "--version") {
    return write_all(STDOUT_FILENO, HVDRUN_VERSION "\n") ? 0 : 1;
  }
  write_all(STDERR_FILENO, "hvdrun-agent: hvdrun starts this program on each host; run hvdrun\n");
  return 2;
}

}  // namespace
}  // namespace hvdrun::agent

int main(int argc, char** argv) {
  hvdrun::device_probe::run_probe_child(argc, argv);
  try {
    return hvdrun::agent::run(argc, argv);
  } catch (const std::exception& error) {
    hvdrun::write_all(STDERR_FILENO, hvdrun::sformat("its agent failed: {}\n", error.what()));
    return 1;
  }
}
