// Binds to NVIDIA's library, which needs no GPU.

#include "runtime/gpu/nccl_library.h"

#include <dlfcn.h>
#include <gtest/gtest.h>

namespace hvdrun::gpu::nccl {
namespace {

TEST(NcclLibrary, HasEveryFunctionThatWeCall) {
  if (dlopen("libnccl.so.2", RTLD_LAZY) == nullptr) GTEST_SKIP() << "NCCL is not installed";
  const Library library = load(HVDRUN_CUDA);
  EXPECT_STREQ(library.get_error_string(kSuccess), "no error");
}

}  // namespace
}  // namespace hvdrun::gpu::nccl
