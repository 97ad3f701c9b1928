#include "runtime/network/mpi/mpi_library.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <future>
#include <numeric>

#include "base/format.h"
#include "base/text.h"
#include "base/thread.h"
#include "contract/variables.h"
#include "runtime/settings/settings.h"

namespace hvdrun::runtime {
namespace {

using Handle = MpiLibrary::Handle;

MpiLibrary* instance = nullptr;
std::atomic<bool> abandoned = false;

/// The libraries that fit the mpirun that started us: first beside the one on the PATH.
std::vector<std::string> candidates() {
  if (const auto chosen = variable(contract::kMpiLibraryVariable)) return {*chosen};
  std::vector<std::string> names{"libmpi.so.40", "libmpich.so.12", "libmpi.so.12"};
  if (variable("OMPI_COMM_WORLD_RANK")) {
    names.resize(1);
  } else if (variable("PMI_RANK") || variable("PMI_ID")) {
    names.erase(names.begin());
  }
  std::vector<std::string> paths;
  for (const std::string& folder : split_at(variable("PATH").value_or(""), ':')) {
    if (!folder.starts_with('/') || ::access((folder + "/mpirun").c_str(), X_OK) != 0) continue;
    for (const std::string& name : names) paths.push_back(folder + "/../lib/" + name);
    break;
  }
  paths.insert(paths.end(), names.begin(), names.end());
  return paths;
}

void* load() {
  // MPI's plug-ins expect its symbols to be global. A copy that the program loaded comes first.
  constexpr int kFlags = RTLD_NOW | RTLD_GLOBAL;
  for (const char* name : {"libmpi.so.40", "libmpich.so.12", "libmpi.so.12"}) {
    if (void* library = ::dlopen(name, kFlags | RTLD_NOLOAD)) return library;
  }
  std::string failure;
  for (const std::string& name : candidates()) {
    if (void* library = ::dlopen(name.c_str(), kFlags)) return library;
    failure = ::dlerror();
  }
  throw Error(
      sformat("cannot load MPI: {}\n  Install it on this host, or set HVDRUN_MPI_LIBRARY "
              "to the path of its libmpi.so.",
              failure));
}

template <typename... Args>
int invoke(void* function, Args... args) {
  return reinterpret_cast<int (*)(Args...)>(function)(args...);
}

}  // namespace

template <typename... Args>
void MpiLibrary::call(const char* function, Args... args) const {
  check(invoke(symbol(function), args...), function);
}

void MpiLibrary::abandon() { abandoned = true; }

MpiLibrary& MpiLibrary::start(bool want_threads) {
  if (abandoned)
    throw Error("MPI cannot be used again after a failure in the middle of a transfer");
  if (instance == nullptr) instance = new MpiLibrary(want_threads);
  int finalized = 0;
  instance->call("MPI_Finalized", &finalized);
  if (finalized != 0) throw Error("the program has finalised MPI, which cannot start again");
  return *instance;
}

void MpiLibrary::finalize() {
  if (instance == nullptr || abandoned || !instance->initialised_here_) return;
  int finalized = 0;
  invoke(instance->symbol("MPI_Finalized"), &finalized);
  if (finalized != 0) return;
  std::promise<void> returned;
  if (instance->may_hang_in_finalize()) {
    // Past the barrier every rank is exiting with 0. The pause makes the hang rare.
    invoke(instance->symbol("MPI_Barrier"), instance->world_);
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    start_thread("hvdrun-finalize", [future = returned.get_future()] {
      if (future.wait_for(std::chrono::seconds(3)) == std::future_status::ready) return;
      std::fflush(nullptr);
      ::_exit(0);
    }).detach();
  }
  invoke(instance->symbol("MPI_Finalize"));
  returned.set_value();
}

// Over UCX's TCP, MPICH 4.0 waits for an answer from ranks that have already stopped listening.
bool MpiLibrary::may_hang_in_finalize() const {
  std::string version(8192, '\0');  // MPI_MAX_LIBRARY_VERSION_STRING
  int length = 0;
  invoke(symbol("MPI_Get_library_version"), version.data(), &length);
  return size_ > 1 && version.find("\t4.0") < version.find('\n') &&
         version.find("ch4:ucx") != std::string::npos;
}

MpiLibrary::MpiLibrary(bool want_threads)
    : library_(load()), is_open_mpi_(::dlsym(library_, "ompi_mpi_comm_world") != nullptr) {
  const auto constant = [&](const char* open_mpi, Handle mpich) {
    return is_open_mpi_ ? reinterpret_cast<Handle>(symbol(open_mpi)) : mpich;
  };
  world_ = constant("ompi_mpi_comm_world", 0x44000000);
  byte_ = constant("ompi_mpi_byte", 0x4c00010d);
  errors_return_ = constant("ompi_mpi_errors_return", 0x54000001);
  status_ignore_ = is_open_mpi_ ? 0 : 1;
  isend_ = symbol("MPI_Isend");
  irecv_ = symbol("MPI_Irecv");
  test_ = symbol("MPI_Test");

  int initialised = 0;
  call("MPI_Initialized", &initialised);
  initialised_here_ = initialised == 0;
  if (initialised_here_) {
    call("MPI_Init_thread", static_cast<int*>(nullptr), static_cast<char***>(nullptr),
         want_threads ? kMultiple : kSerialized, &thread_level_);
  }
  call("MPI_Query_thread", &thread_level_);
  call("MPI_Comm_rank", world_, &rank_);
  call("MPI_Comm_size", world_, &size_);
}

void* MpiLibrary::symbol(const char* name) const {
  // A program linked with MPI holds its own copy of the predefined objects, which all must use.
  void* address = ::dlsym(RTLD_DEFAULT, name);
  if (address == nullptr) address = ::dlsym(library_, name);
  if (address == nullptr) throw Error(sformat("the MPI library has no {}", name));
  return address;
}

void MpiLibrary::check(int code, const char* function) const {
  if (code == 0) return;
  char text[4096] = {};
  int length = 0;
  invoke(symbol("MPI_Error_string"), code, static_cast<char*>(text), &length);
  throw Error(sformat("{}: {}", function, std::string_view(text)));
}

Handle MpiLibrary::group_of(Handle comm) const {
  Handle group = 0;
  call("MPI_Comm_group", comm, &group);
  return group;
}

std::vector<int32_t> MpiLibrary::world_ranks_of(const void* comm) const {
  Handle handle = 0;
  std::memcpy(&handle, comm, is_open_mpi_ ? sizeof(void*) : sizeof(int));
  int count = 0;
  call("MPI_Comm_size", handle, &count);
  std::vector<int32_t> ranks(count);
  std::vector<int32_t> world_ranks(count);
  std::iota(ranks.begin(), ranks.end(), 0);
  Handle group = group_of(handle);
  Handle world = group_of(world_);
  call("MPI_Group_translate_ranks", group, count, ranks.data(), world, world_ranks.data());
  call("MPI_Group_free", &group);
  call("MPI_Group_free", &world);
  return world_ranks;
}

Handle MpiLibrary::create_comm(const std::vector<int32_t>& world_ranks) const {
  constexpr int kTag = 0x6876;
  Handle world = group_of(world_);
  Handle group = 0;
  Handle comm = 0;
  call("MPI_Group_incl", world, static_cast<int>(world_ranks.size()), world_ranks.data(), &group);
  call("MPI_Comm_create_group", world_, group, kTag, &comm);
  call("MPI_Comm_set_errhandler", comm, errors_return_);
  call("MPI_Group_free", &group);
  call("MPI_Group_free", &world);
  return comm;
}

void MpiLibrary::broadcast(std::string& bytes, Handle comm) const {
  auto length = static_cast<int>(bytes.size());
  call("MPI_Bcast", &length, static_cast<int>(sizeof length), byte_, 0, comm);
  bytes.resize(length);
  call("MPI_Bcast", bytes.data(), length, byte_, 0, comm);
}

Handle MpiLibrary::start_send(const void* data, int bytes, int peer, Handle comm) const {
  Handle request = 0;
  check(invoke(isend_, data, bytes, byte_, peer, 0, comm, &request), "MPI_Isend");
  return request;
}

Handle MpiLibrary::start_receive(void* data, int bytes, int peer, Handle comm) const {
  Handle request = 0;
  check(invoke(irecv_, data, bytes, byte_, peer, 0, comm, &request), "MPI_Irecv");
  return request;
}

bool MpiLibrary::is_done(Handle& request) const {
  int done = 0;
  check(invoke(test_, &request, &done, status_ignore_), "MPI_Test");
  return done != 0;
}

}  // namespace hvdrun::runtime
