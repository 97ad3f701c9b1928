#include "base/format.h"
#include "device_probe/gpu_route.h"
#include "device_probe/library_files.h"
#include "device_probe/shared_library.h"
#include "device_probe/vendor_probes.h"

namespace hvdrun::device_probe {

Library probe_collectives(Vendor vendor, const std::vector<std::string>& packages) {
  const char* name = collectives_name(vendor);
  const SharedLibrary library(collectives_files(vendor, packages));
  if (!library) return {name, false, library.error()};
  int version = 0;
  library.call("ncclGetVersion", &version);
  const std::string fault = version_fault(vendor, version);
  if (!fault.empty()) return {name, false, fault};
  return {name, true, collectives_version_text(version), version, library.name()};
}

Library probe_mpi() {
  const SharedLibrary mpi(
      chosen_or("HVDRUN_MPI_LIBRARY", {"libmpi.so.40", "libmpi.so.12", "libmpich.so.12",
                                       "libmpi_gnu.so.12", "libmpi_cray.so.12", "libmpi.so"}));
  if (!mpi) return {"MPI", false, mpi.error()};
  // MPICH's MPI_MAX_LIBRARY_VERSION_STRING, which is larger than Open MPI's.
  char text[8192] = {};
  int size = 0;
  mpi.call("MPI_Get_library_version", text, &size);
  std::string version(text);
  version.resize(std::min(version.find_first_of(",\n"), version.size()));
  std::erase(version, '\t');
  return {"MPI", true, version};
}

}  // namespace hvdrun::device_probe
