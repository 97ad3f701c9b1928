// A double of ROCTx, which prints the ranges.

#include <cstdio>

#define API extern "C" __attribute__((visibility("default")))

API int roctxRangePushA(const char* name) {
  std::printf("push %s\n", name);
  return 0;
}

API int roctxRangePop() {
  std::puts("pop");
  return 0;
}
