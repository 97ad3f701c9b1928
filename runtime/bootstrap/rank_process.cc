#include "runtime/bootstrap/rank_process.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>

#include "base/error.h"
#include "base/format.h"
#include "base/unix_socket.h"
#include "contract/variables.h"
#include "runtime/settings/environment.h"

namespace hvdrun::runtime {
namespace {

/// "<process id>:<identity of the rank>". python/hvdrun/common/job.py has this name too.
constexpr char kMarkVariable[] = "HVDRUN_RANK_PROCESS";

/// A socket whose name says that this process is the rank. The kernel frees the name at exit.
std::atomic<int> claim_socket = -1;

std::string hash_of(const std::string& text) {
  return sformat("{:x}", std::hash<std::string>()(text));
}

int rank_of(const Starter& starter) {
  return starter.mpi_place ? starter.mpi_place->rank : starter.rank;
}

/// Names the starter's job, and leaves out what a script may set for PyTorch's sake, such as
/// MASTER_PORT.
std::string job_of(const Starter& starter) {
  const auto value = [](const char* name) { return variable(name).value_or("") + "/"; };
  if (starter.kind == Starter::Kind::kRendezvous) {
    return value(contract::kJobIdVariable) + std::to_string(starter.port);
  }
  if (const auto run = variable("TORCHELASTIC_RUN_ID")) return *run;
  return value("SLURM_JOB_ID") + value("SLURM_STEP_ID") + value("FLUX_JOB_ID");
}

/// The identity differs from those of the ranks in a job that this rank starts. An elastic worker
/// keeps its identity when its rank changes.
std::string identity_of(const Starter& starter) {
  const int size = starter.mpi_place ? starter.mpi_place->size.value_or(0) : starter.size;
  return hash_of(starter.worker
                     ? sformat("worker {} in {}", *starter.worker, job_of(starter))
                     : sformat("{} of {} in {}", rank_of(starter), size, job_of(starter)));
}

/// The id of the process that is marked as the rank. Marks this process if none is marked yet.
std::string marked_process(const std::string& identity) {
  const std::string mark = variable(kMarkVariable).value_or("");
  if (mark.ends_with(":" + identity)) return mark.substr(0, mark.find(':'));
  std::string own = std::to_string(::getpid());
  ::setenv(kMarkVariable, sformat("{}:{}", own, identity).c_str(), 1);
  return own;
}

Fd new_socket() { return Fd(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)); }

/// Binds the name for the life of this process, or returns the id of the process that holds it.
/// Anyone can bind an abstract name, so a holder that belongs to another user is ignored.
std::optional<pid_t> rival_for(const std::string& name) {
  Fd listener = new_socket();
  if (at_abstract_name(::bind, listener, name) && ::listen(listener.get(), SOMAXCONN) == 0) {
    claim_socket = listener.release();
    // A forked child that outlives the rank must not hold the name, or the next program in a
    // wrapper script could not claim it.
    ::pthread_atfork(nullptr, nullptr, [] {
      if (const int inherited = claim_socket.exchange(-1); inherited >= 0) ::close(inherited);
    });
    return std::nullopt;
  }
  const Fd probe = new_socket();
  if (!at_abstract_name(::connect, probe, name) || !is_own_user(probe)) return std::nullopt;
  ucred peer{};
  socklen_t size = sizeof peer;
  ::getsockopt(probe.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer.pid;
}

/// Whether the starter's variables differ from those of every other job that runs on this host.
bool names_its_job(const Starter& starter) {
  return starter.kind == Starter::Kind::kRendezvous ||
         (starter.kind == Starter::Kind::kDirect && starter.size > 1);
}

}  // namespace

void mark_rank_process() try {
  const Starter starter = Starter::from_environment();
  if (starter.kind != Starter::Kind::kAlone) marked_process(identity_of(starter));
} catch (const Error&) {
  return;  // init will report it.
}

void claim_rank(const Starter& starter) {
  if (starter.kind == Starter::Kind::kAlone) return;
  const std::string identity = identity_of(starter);
  if (const std::string marked = marked_process(identity); marked != std::to_string(::getpid())) {
    throw InputError(sformat(
        "this process is a child of rank {} (process {}), and only the rank itself can call init\n"
        "  With multiprocessing, call init under `if __name__ == \"__main__\":`. For a job of one "
        "in the child, set {}=1 there. If the parent is only a wrapper, remove {} from the child's "
        "environment.",
        rank_of(starter), marked, kAloneVariable, kMarkVariable));
  }
  if (claim_socket >= 0 || !names_its_job(starter)) return;
  const std::string job = sformat("{}/{}/{}", starter.host, starter.port, starter.job_tag);
  const auto rival =
      rival_for(sformat("hvdrun-rank/{}/{}/{}", ::geteuid(), hash_of(job), identity));
  if (!rival) return;
  throw InputError(sformat(
      "process {} on this host is rank {} already, and a rank is one process\n  Start one program "
      "at a time for each rank. For a job of one in this process, set {}=1.",
      *rival, rank_of(starter), kAloneVariable));
}

}  // namespace hvdrun::runtime
