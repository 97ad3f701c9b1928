#include "base/format.h"
#include "device_probe/shared_library.h"
#include "device_probe/vendor_probes.h"

namespace hvdrun::device_probe {
namespace {

std::vector<std::string> chosen_or(const char* name, const std::vector<std::string>& usual) {
  const std::string chosen = variable(name).value_or("");
  return chosen.empty() ? usual : std::vector{chosen};
}

Library probe_collectives(const char* name, const std::vector<std::string>& files) {
  const SharedLibrary library(files);
  if (library.broken()) return {name, false, library.error()};
  if (!library) return {name, false, library.error() + " (a framework may bring its own)"};
  int version = 0;
  library.call("ncclGetVersion", &version);
  // Up to 2.8 the major version counted thousands.
  const int major_unit = version < 10000 ? 1000 : 10000;
  return {name, true,
          sformat("{}.{}.{}", version / major_unit, version % major_unit / 100, version % 100)};
}

}  // namespace

Library probe_nccl() {
  return probe_collectives("NCCL", chosen_or("HVDRUN_NCCL_LIBRARY", {"libnccl.so.2"}));
}

Library probe_rccl() {
  return probe_collectives("RCCL",
                           chosen_or("HVDRUN_RCCL_LIBRARY", rocm_library_names("librccl.so", {1})));
}

Library probe_mpi() {
  const SharedLibrary mpi(
      chosen_or("HVDRUN_MPI_LIBRARY", {"libmpi.so.40", "libmpi.so.12", "libmpich.so.12",
                                       "libmpi_gnu.so.12", "libmpi_cray.so.12", "libmpi.so"}));
  if (!mpi) return {"MPI", false, mpi.error()};
  // MPICH's MPI_MAX_LIBRARY_VERSION_STRING, the larger of the two.
  char text[8192] = {};
  int size = 0;
  mpi.call("MPI_Get_library_version", text, &size);
  std::string version(text);
  version.resize(std::min(version.find_first_of(",\n"), version.size()));
  std::erase(version, '\t');
  return {"MPI", true, version};
}

}  // namespace hvdrun::device_probe
