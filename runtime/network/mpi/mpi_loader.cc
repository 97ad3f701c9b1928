#include "runtime/network/mpi/mpi_loader.h"

#include <dlfcn.h>
#include <unistd.h>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "contract/variables.h"
#include "device_probe/shared_library.h"
#include "runtime/settings/settings.h"

namespace hvdrun::runtime {
namespace {

/// A binary interface of MPI, which has a shim of its own.
struct Abi {
  const char* name;
  const char* title;

  [[nodiscard]] std::string shim_path() const {
    return sformat("{}/libhvdrun_{}.so", device_probe::plugin_folder(), name);
  }
  [[nodiscard]] bool has_shim() const { return ::access(shim_path().c_str(), F_OK) == 0; }
};

constexpr Abi kOpenMpi{"openmpi", "Open MPI"};
constexpr Abi kMpich{"mpich", "MPICH or Intel MPI"};

// Open MPI's comes first. The others have MPICH's interface; the last two are Cray MPICH's.
constexpr const char* kLibraries[] = {"libmpi.so.40", "libmpich.so.12", "libmpi.so.12",
                                      "libmpi_gnu.so.12", "libmpi_cray.so.12"};

/// The libraries that match the mpirun that started us. Those installed with the mpirun on PATH
/// come first.
std::vector<std::string> candidates() {
  if (const auto chosen = variable(contract::kMpiLibraryVariable)) return {*chosen};
  std::vector<std::string> names(std::begin(kLibraries), std::end(kLibraries));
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

void* load_library() {
  // MPI's plug-ins expect its symbols to be global. A copy that the program loaded comes first.
  constexpr int kFlags = RTLD_NOW | RTLD_GLOBAL;
  for (const char* name : kLibraries) {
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

[[noreturn]] void throw_mpi_error(const char* function, const char* text) {
  throw Error(sformat("{}: {}", function, text));
}

}  // namespace

const MpiCalls& load_mpi() {
  const bool is_open_mpi = ::dlsym(load_library(), "ompi_mpi_comm_world") != nullptr;
  const Abi& abi = is_open_mpi ? kOpenMpi : kMpich;
  if (!abi.has_shim()) {
    throw Error(
        sformat("this job uses {}, but hvdrun was built without its mpi.h: there is no {}\n"
                "  Install lib{}-dev, or put that MPI's mpicc on the PATH, and then build and "
                "install hvdrun again.",
                abi.title, abi.shim_path(), abi.name));
  }
  const device_probe::SharedLibrary shim({abi.shim_path()});
  if (!shim) {
    throw Error(
        sformat("the MPI library is not the {} that hvdrun took it for: {}\n"
                "  Set HVDRUN_MPI_LIBRARY to the libmpi.so of Open MPI, MPICH or Intel MPI.",
                abi.title, shim.error()));
  }
  auto* const entry = shim.find<decltype(hvdrun_mpi_shim_1)>(kMpiShimEntry);
  if (entry == nullptr) {
    throw Error(shim.name() + " is from another version of hvdrun\n  Install hvdrun again.");
  }
  return *entry(throw_mpi_error);
}

bool has_mpi_shim() { return kOpenMpi.has_shim() || kMpich.has_shim(); }

}  // namespace hvdrun::runtime
