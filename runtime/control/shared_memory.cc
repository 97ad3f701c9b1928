#include "runtime/control/shared_memory.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

namespace hvdrun::runtime {

Fd SharedMemory::create(size_t bytes) {
  Fd file(::memfd_create("hvdrun", MFD_CLOEXEC));
  if (!file || ::fchmod(file.get(), 0600) != 0 ||
      ::ftruncate(file.get(), static_cast<off_t>(bytes)) != 0) {
    throw_errno("cannot create shared memory (HVDRUN_SHARED_MEMORY=0 does without)");
  }
  return file;
}

SharedMemory::SharedMemory(const Fd& file, size_t bytes) : bytes_(bytes) {
  void* const address = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (address == MAP_FAILED) throw_errno("cannot map shared memory");
  ::madvise(address, bytes, MADV_DONTFORK);
  data_ = static_cast<std::byte*>(address);
}

SharedMemory::~SharedMemory() { ::munmap(data_, bytes_); }

}  // namespace hvdrun::runtime
