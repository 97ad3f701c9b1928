// A double of NCCL and RCCL, as awkward as the real ones are allowed to be: a collective blocks its
// stream until every peer has launched it, and calls return ncclInProgress and reach the stream
// only later. As in NCCL 2.25, a poll does not close the thread's last group. An aborted kernel
// leaves rubbish, and passes rubbish to the peers that wait, whose kernels then end without an
// error.
//
//   DOUBLE_NCCL_SERIAL=1     A process's kernels run one at a time, whatever their streams.
//   NCCL_COMM_BLOCKING=1     Connecting blocks, as it does in some versions of RCCL unasked.

#include <cuda_runtime.h>
#include <sched.h>

#include <cstring>
#include <future>
#include <memory>
#include <mutex>
#include <random>
#include <utility>
#include <vector>

#include "mailbox.h"
#include "nccl_arithmetic.h"
#include "settings.h"

namespace nccl_double {

using doubles::kTypeSizes;
using doubles::Mailbox;

constexpr int kInvalidArgument = 4;
constexpr int kInvalidUsage = 5;
constexpr int kInProgress = 7;

struct UniqueId {
  char bytes[128];
};

struct Config {
  size_t size;
  unsigned magic;
  unsigned version;
  int blocking;
};

struct Communicator {
  Communicator(const char* prefix, int rank, int size)
      : mailbox(prefix, rank), rank(rank), size(size) {}

  Mailbox mailbox;
  int rank;
  int size;
  int device = 0;
  std::atomic<int> state = kInProgress;
  std::future<void> background;
  std::shared_future<void> last_kernel;
};

/// A call in two halves, so that those of a group can all send before any waits.
struct Call {
  std::function<void()> start;
  std::function<void()> finish;
  /// What an aborted kernel fills with rubbish.
  void* output = nullptr;
  size_t output_bytes = 0;
};

struct Group {
  int depth = 0;
  Communicator* communicator = nullptr;
  cudaStream_t stream = nullptr;
  std::vector<Call> calls;
};
thread_local Group group;
thread_local Communicator* left_open = nullptr;

void require(bool condition, const char* rule) {
  if (condition) return;
  std::fprintf(stderr, "NCCL double: %s\n", rule);
  std::abort();
}

/// Runs `work` on another thread. Its result becomes the communicator's state.
int in_background(Communicator* comm, const std::function<int()>& work) {
  comm->state = kInProgress;
  comm->background = std::async(std::launch::async, [=] {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    cudaSetDevice(comm->device);
    try {
      comm->state = work();
    } catch (const Mailbox::Aborted&) {
      comm->state = kInvalidUsage;
    }
  });
  return kInProgress;
}

int launch_group() {
  const Group launched = std::exchange(group, {});
  if (launched.calls.empty()) return 0;
  left_open = launched.communicator;
  return in_background(launched.communicator, [launched] {
    static std::mutex mutex;
    static auto& last_of_all = *new std::shared_future<void>;
    Communicator* const comm = launched.communicator;
    auto& last = doubles::setting("DOUBLE_NCCL_SERIAL") != 0 ? last_of_all : comm->last_kernel;
    const std::lock_guard lock(mutex);
    auto done = std::make_shared<std::promise<void>>();
    const auto previous = std::exchange(last, done->get_future().share());
    const cudaError_t error = double_enqueue("ncclKernel", launched.stream, [=] {
      if (previous.valid()) previous.wait();
      try {
        for (const Call& call : launched.calls) call.start();
        for (const Call& call : launched.calls) call.finish();
      } catch (const Mailbox::Aborted&) {
        for (const Call& call : launched.calls) {
          if (call.output != nullptr) std::memset(call.output, 0x4b, call.output_bytes);
        }
        comm->mailbox.spoil();
      }
      done->set_value();
    });
    return error == cudaSuccess ? 0 : 1;
  });
}

int add_call(const char* name, Communicator* comm, cudaStream_t stream, int type, Call call) {
  if (const int error = double_call(name)) return error;
  require(!comm->mailbox.aborted, "a communicator was used after its end");
  require(left_open == nullptr || left_open == comm || left_open->mailbox.aborted,
          "the group of another communicator is still open");
  if (comm->state != 0 || type < 0 || type >= std::ssize(kTypeSizes)) return kInvalidArgument;
  group.communicator = comm;
  group.stream = stream;
  group.calls.push_back(std::move(call));
  return group.depth == 0 ? launch_group() : 0;
}

std::string receive_checked(Communicator* comm, int peer, const std::string& signature) {
  const std::string message = comm->mailbox.receive(peer);
  require(message.starts_with(signature), "the ranks launched different operations");
  return message.substr(signature.size());
}

using Parts = std::vector<std::string>;

/// Gives everyone's `count` values to `finish`. A null `input` gives nothing.
int collective(const char* name, Communicator* comm, cudaStream_t stream, const void* input,
               size_t count, int type, int detail, void* output, size_t output_count,
               const std::function<void(Parts&)>& finish) {
  const std::string signature = name + (" " + std::to_string(count)) + " " + std::to_string(type) +
                                " " + std::to_string(detail) + ":";
  const auto start = [=] {
    std::string message = signature;
    if (input != nullptr) message.append(static_cast<const char*>(input), count * kTypeSizes[type]);
    for (int peer = 0; peer < comm->size; ++peer) comm->mailbox.send(peer, message);
  };
  const auto gather = [=] {
    Parts parts(comm->size);
    for (int peer = 0; peer < comm->size; ++peer) {
      parts[peer] = receive_checked(comm, peer, signature);
    }
    finish(parts);
  };
  return add_call(name, comm, stream, type,
                  {start, gather, output, output_count * kTypeSizes[type]});
}

const std::string& reduce(Parts& parts, int type, int op) {
  require(op >= 0 && op <= 4, "unknown reduction");
  if (op == 4) {
    double_call("ncclAvg");
    // As in NCCL, each part is divided before the sum.
    for (std::string& part : parts) doubles::divide(part, type, static_cast<int>(parts.size()));
    op = 0;
  }
  for (size_t peer = 1; peer < parts.size(); ++peer) doubles::fold(parts[0], parts[peer], type, op);
  return parts[0];
}

void store(void* output, const std::string& bytes) {
  bytes.copy(static_cast<char*>(output), bytes.size());
}

int connect(Communicator* comm) {
  if (double_call("ncclConnectStalls") != 0) comm->mailbox.receive(comm->rank);  // It never comes.
  const std::string place = doubles::text_setting("HOROVOD_HOSTNAME") + "/" +
                            doubles::text_setting("NCCL_HOSTID") + std::to_string(comm->device);
  for (int peer = 0; peer < comm->size; ++peer) comm->mailbox.send(peer, place);
  std::map<std::string, int> users;
  for (int peer = 0; peer < comm->size; ++peer) ++users[comm->mailbox.receive(peer)];
  const bool shared = std::ssize(users) < comm->size;
  if (shared && doubles::setting("NCCL_MULTI_RANK_GPU_ENABLE") == 0) return kInvalidUsage;
  return double_call("ncclConnect");
}

#define API extern "C" __attribute__((visibility("default")))

API int ncclGetVersion(int* version) {
  *version = doubles::setting("DOUBLE_NCCL_VERSION", 22707);
  return 0;
}

API const char* ncclGetErrorString(int error) {
  if (error == kInvalidUsage) return "invalid usage";
  return error == 6 ? "remote process exited or there was a network error" : "unhandled error";
}

API const char* ncclGetLastError(Communicator* /*comm*/) { return "said the double"; }

API int ncclGetUniqueId(UniqueId* id) {
  std::random_device random;
  const int size = std::snprintf(id->bytes, sizeof id->bytes, "%s/nccl-%x%x",
                                 doubles::text_setting("DOUBLE_NCCL_FOLDER", "/tmp").c_str(),
                                 random(), random());
  require(size < int{sizeof id->bytes}, "DOUBLE_NCCL_FOLDER is too long");
  return double_call(__func__);
}

API int ncclCommInitRankConfig(Communicator** result, int size, UniqueId id, int rank,
                               Config* config) {
  if (const int error = double_call(__func__)) return error;
  require(config->magic == 0xcafebeef && config->blocking == 0, "expected a non-blocking config");
  // Never freed, so that a late use is reported.
  auto* comm = new Communicator(id.bytes, rank, size);
  cudaGetDevice(&comm->device);
  // The library's threads would inherit these.
  cpu_set_t own;
  cpu_set_t main;
  sched_getaffinity(0, sizeof own, &own);
  sched_getaffinity(getpid(), sizeof main, &main);
  if (sched_getscheduler(0) != sched_getscheduler(getpid())) double_call("ncclOtherPolicy");
  if (!CPU_EQUAL(&own, &main)) double_call("ncclOtherCores");
  if (doubles::setting("NCCL_COMM_BLOCKING") != 0) {
    comm->state = connect(comm);
    *result = comm;
    return comm->state;
  }
  *result = comm;
  return in_background(comm, [=] { return connect(comm); });
}

API int ncclCommGetAsyncError(Communicator* comm, int* state) {
  require(!comm->mailbox.aborted, "a communicator was used after its end");
  const int injected = double_call(__func__);
  *state = injected != 0 ? injected : comm->state.load();
  return 0;
}

API int ncclCommCount(Communicator* comm, int* size) {
  if (comm->state != 0) return kInvalidArgument;
  if (left_open == comm) left_open = nullptr;
  *size = comm->size;
  return 0;
}

API int ncclCommAbort(Communicator* comm) {
  require(!comm->mailbox.aborted.exchange(true), "a communicator was ended twice");
  if (comm->background.valid()) comm->background.wait();
  return double_call(__func__);
}

API int ncclGroupStart() {
  ++group.depth;
  return 0;
}

API int ncclGroupEnd() { return --group.depth == 0 ? launch_group() : 0; }

API int ncclAllReduce(const void* input, void* output, size_t count, int type, int op,
                      Communicator* comm, cudaStream_t stream) {
  return collective(__func__, comm, stream, input, count, type, op, output, count,
                    [=](Parts& parts) { store(output, reduce(parts, type, op)); });
}

API int ncclReduceScatter(const void* input, void* output, size_t count, int type, int op,
                          Communicator* comm, cudaStream_t stream) {
  return collective(__func__, comm, stream, input, count * comm->size, type, op, output, count,
                    [=](Parts& parts) {
                      const size_t bytes = count * kTypeSizes[type];
                      store(output, reduce(parts, type, op).substr(comm->rank * bytes, bytes));
                    });
}

API int ncclBroadcast(const void* input, void* output, size_t count, int type, int root,
                      Communicator* comm, cudaStream_t stream) {
  return collective(__func__, comm, stream, comm->rank == root ? input : nullptr, count, type, root,
                    comm->rank == root ? nullptr : output, count,
                    [=](Parts& parts) { store(output, parts.at(root)); });
}

API int ncclAllGather(const void* input, void* output, size_t count, int type, Communicator* comm,
                      cudaStream_t stream) {
  return collective(__func__, comm, stream, input, count, type, 0, output, count * comm->size,
                    [=](Parts& parts) {
                      std::string all;
                      for (const std::string& part : parts) all += part;
                      store(output, all);
                    });
}

API int ncclSend(const void* input, size_t count, int type, int peer, Communicator* comm,
                 cudaStream_t stream) {
  const auto start = [=] {
    const std::string bytes(static_cast<const char*>(input), count * kTypeSizes[type]);
    comm->mailbox.send(peer, "send " + std::to_string(bytes.size()) + ":" + bytes);
  };
  return add_call(__func__, comm, stream, type, {start, [] {}});
}

API int ncclRecv(void* output, size_t count, int type, int peer, Communicator* comm,
                 cudaStream_t stream) {
  const auto finish = [=] {
    const std::string signature = "send " + std::to_string(count * kTypeSizes[type]) + ":";
    store(output, receive_checked(comm, peer, signature));
  };
  return add_call(__func__, comm, stream, type, {[] {}, finish, output, count * kTypeSizes[type]});
}

}  // namespace nccl_double
