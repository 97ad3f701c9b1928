// A rank that starts a daemon, and then checks allreduces and prints until the file "done" exists.
// The file "fail.<rank>" makes it fail. It waits before init while "hold-init.<rank>" exists, and
// before its first operation while "hold-connect.<rank>" does.

#include <hvdrun/hvdrun.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

namespace {

void check(hvdrun_status status) {
  if (status == HVDRUN_OK) return;
  std::fprintf(stderr, "%s\n", hvdrun_last_error());
  std::exit(1);
}

bool exists(const std::string& name) { return ::access(name.c_str(), F_OK) == 0; }

void hold_while(const std::string& name) {
  if (!exists(name)) return;
  std::puts("held");
  std::fflush(stdout);
  while (exists(name)) ::usleep(2000);
}

void add_up(std::vector<float>& values) {
  const int64_t shape = std::ssize(values);
  const hvdrun_tensor tensor{.input = values.data(),
                             .output = values.data(),
                             .shape = &shape,
                             .ndim = 1,
                             .dtype = HVDRUN_FLOAT32};
  hvdrun_op op = hvdrun_op_defaults(HVDRUN_ALLREDUCE);
  op.tensors = &tensor;
  op.tensor_count = 1;
  op.reduction = HVDRUN_SUM;
  hvdrun_handle handle = nullptr;
  check(hvdrun_run(&op, -1, &handle));
  hvdrun_release(handle);
}

}  // namespace

int main() {
  if (::fork() == 0) {
    ::setsid();
    ::execlp("sleep", "sleep", "1000", nullptr);
    ::_exit(1);
  }
  // Registered first, so that it runs after the runtime has left the job.
  static bool failing = false;
  std::atexit([] { ::usleep(failing ? 1500000 : 0); });
  const char* launched = std::getenv("HOROVOD_RANK");
  const std::string rank = launched != nullptr ? launched : "0";
  hold_while("hold-init." + rank);
  failing = exists("fail." + rank);
  if (failing) return 42;
  check(hvdrun_init(nullptr));
  hold_while("hold-connect." + rank);
  int32_t size = 0;
  check(hvdrun_get(HVDRUN_SIZE, &size));
  std::vector<float> values = {0};
  for (int step = 0; values[0] == 0; ++step) {
    failing = exists("fail." + rank);
    if (failing) return 42;
    values.assign(step % 2 == 0 ? 2 : 50000, 1);
    values[0] = exists("done") ? 1 : 0;
    add_up(values);
    if (values.back() != static_cast<float>(size)) return 3;
    std::printf("step %d.%500s\n", step, "");
    std::fflush(stdout);
    ::usleep(10000);
  }
  hvdrun_shutdown();
  std::puts("finished");
}
