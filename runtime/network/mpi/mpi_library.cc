#include "runtime/network/mpi/mpi_library.h"

#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <thread>

#include "base/format.h"
#include "base/log.h"
#include "runtime/network/mpi/mpi_loader.h"

namespace hvdrun::runtime {
namespace {

using namespace std::chrono_literals;

MpiLibrary* instance = nullptr;
std::atomic<const char*> abandoned_after = nullptr;

/// Skips the remaining exit handlers, which would tear MPI down while another thread is inside it.
[[noreturn]] void exit_beside_mpi(int status) {
  std::fflush(nullptr);
  ::_exit(status);
}

}  // namespace

MpiLibrary::BackgroundProgress::BackgroundProgress(MpiLibrary& mpi, MpiComm comm)
    : thread_(mpi.thread_) {
  thread_.poll_between_calls([&calls = mpi.calls_, comm] { calls.make_progress(comm); });
}

MpiLibrary::MpiLibrary() : calls_(load_mpi()) {}

void MpiLibrary::abandon(const char* after) { abandoned_after = after; }

MpiLibrary& MpiLibrary::start(bool want_threads, std::unique_ptr<MpiWatch> watch,
                              const WaitLimit& wait_limit) {
  if (const char* after = abandoned_after) {
    throw Error(sformat("MPI cannot be used again after {}\n  Start the job anew.", after));
  }
  if (instance == nullptr) instance = new MpiLibrary;
  instance->set_watch(std::move(watch));
  instance->initialize(want_threads, wait_limit);
  return *instance;
}

void MpiLibrary::initialize(bool want_threads, const WaitLimit& wait_limit) {
  if (calls_.is_finalized()) throw Error("the program has finalised MPI, which cannot start again");
  if (!calls_.is_initialized()) {
    const auto level = want_threads ? MpiThreadLevel::kConcurrent : MpiThreadLevel::kOneAtATime;
    run({.function = "MPI_Init"}, wait_limit, [this, level] { calls_.initialize(level); });
    initialized_here_ = true;
  }
  thread_level_ = calls_.thread_level();
}

void MpiLibrary::run(const MpiStep& step, const WaitLimit& wait_limit, std::function<void()> call) {
  const std::shared_future<void> returned = thread_.run(std::move(call));
  try {
    watch_->await(step, returned, wait_limit);
    returned.get();
  } catch (...) {
    abandon("an init that did not finish");
    throw;
  }
}

MpiComm MpiLibrary::create_comm(const std::vector<int32_t>& world_ranks,
                                const WaitLimit& wait_limit) {
  const MpiStep step{"MPI_Comm_create_group", world_ranks, comms_created_[world_ranks]++};
  const auto comm = std::make_shared<MpiComm>();
  run(step, wait_limit, [this, comm, world_ranks] { *comm = calls_.create_comm(world_ranks); });
  creation_of_[*comm] = step;
  return *comm;
}

std::string MpiLibrary::broadcast(std::string bytes, MpiComm comm, const WaitLimit& wait_limit) {
  MpiStep step = creation_of_.at(comm);
  step.function = "MPI_Bcast";
  const auto shared = std::make_shared<std::string>(std::move(bytes));
  run(step, wait_limit, [this, shared, comm] { calls_.broadcast(*shared, comm); });
  return *shared;
}

std::string MpiLibrary::swap(std::string bytes, int peer, MpiComm comm,
                             const WaitLimit& wait_limit) {
  MpiStep step = creation_of_.at(comm);
  step.function = "MPI_Sendrecv_replace";
  step.peer = peer;
  const auto shared = std::make_shared<std::string>(std::move(bytes));
  run(step, wait_limit, [this, shared, peer, comm] { calls_.swap(*shared, peer, comm); });
  return *shared;
}

void MpiLibrary::finalize() try {
  if (instance == nullptr || abandoned_after != nullptr || !instance->initialized_here_) return;
  const MpiCalls& calls = instance->calls_;
  if (calls.is_finalized()) return;
  if (instance->may_hang_in_finalize()) return instance->finalize_without_hanging();
  instance->run({.function = "MPI_Finalize"}, {}, [&calls] { calls.finalize(); });
} catch (const Error& error) {
  log_line(LogLevel::kError, error.what());
  exit_beside_mpi(1);
}

// Over UCX's TCP, MPICH 4.0 waits for an answer from ranks that have already stopped listening.
bool MpiLibrary::may_hang_in_finalize() const {
  const std::string version = calls_.library_version();
  return calls_.world_size() > 1 && version.find("\t4.0") < version.find('\n') &&
         version.find("ch4:ucx") != std::string::npos;
}

void MpiLibrary::finalize_without_hanging() {
  // Past the barrier every rank is exiting with 0. The pause makes the hang rare.
  run({.function = "MPI_Finalize"}, {}, [this] { calls_.world_barrier(); });
  std::this_thread::sleep_for(50ms);
  const std::shared_future<void> returned = thread_.run([this] { calls_.finalize(); });
  if (returned.wait_for(3s) != std::future_status::ready) exit_beside_mpi(0);
}

}  // namespace hvdrun::runtime
