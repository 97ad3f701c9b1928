// The only source that includes mpi.h. It is compiled once for each MPI.

#include <mpi.h>

#include <cstring>
#include <numeric>
#include <type_traits>

#include "mpi_calls.h"

#define HVDRUN_MPI(function, ...) check(function(__VA_ARGS__), #function)

namespace hvdrun::runtime {
namespace {

constexpr int kDataTag = 0;
constexpr int kUnusedTag = 1;
constexpr int kCreateGroupTag = 0x6876;

template <typename Word, typename Handle>
Word pack(Handle handle) {
  if constexpr (std::is_pointer_v<Handle>) {
    return Word{reinterpret_cast<uintptr_t>(handle)};
  } else {
    return Word{static_cast<uintptr_t>(handle)};
  }
}

template <typename Handle, typename Word>
Handle unpack(Word word) {
  if constexpr (std::is_pointer_v<Handle>) {
    return reinterpret_cast<Handle>(word);
  } else {
    return static_cast<Handle>(word);
  }
}

class Shim final : public MpiCalls {
 public:
  explicit Shim(MpiFail fail) : fail_(fail) {}

  [[nodiscard]] std::string library_version() const override {
    std::string version(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
    int length = 0;
    HVDRUN_MPI(MPI_Get_library_version, version.data(), &length);
    version.resize(std::strlen(version.c_str()));
    return version;
  }

  [[nodiscard]] bool is_initialized() const override {
    int flag = 0;
    HVDRUN_MPI(MPI_Initialized, &flag);
    return flag != 0;
  }

  [[nodiscard]] bool is_finalized() const override {
    int flag = 0;
    HVDRUN_MPI(MPI_Finalized, &flag);
    return flag != 0;
  }

  [[nodiscard]] MpiThreadLevel thread_level() const override {
    int level = 0;
    HVDRUN_MPI(MPI_Query_thread, &level);
    if (level == MPI_THREAD_MULTIPLE) return MpiThreadLevel::kConcurrent;
    return level == MPI_THREAD_SERIALIZED ? MpiThreadLevel::kOneAtATime
                                          : MpiThreadLevel::kMainThreadOnly;
  }

  [[nodiscard]] int world_rank() const override {
    int rank = 0;
    HVDRUN_MPI(MPI_Comm_rank, MPI_COMM_WORLD, &rank);
    return rank;
  }

  [[nodiscard]] int world_size() const override { return size_of(MPI_COMM_WORLD); }

  [[nodiscard]] std::vector<int32_t> world_ranks_of(const void* comm) const override {
    MPI_Comm handle = *static_cast<const MPI_Comm*>(comm);
    const int count = size_of(handle);
    std::vector<int32_t> ranks(count);
    std::vector<int32_t> world_ranks(count);
    std::iota(ranks.begin(), ranks.end(), 0);
    MPI_Group group = group_of(handle);
    MPI_Group world = group_of(MPI_COMM_WORLD);
    HVDRUN_MPI(MPI_Group_translate_ranks, group, count, ranks.data(), world, world_ranks.data());
    HVDRUN_MPI(MPI_Group_free, &group);
    HVDRUN_MPI(MPI_Group_free, &world);
    return world_ranks;
  }

  void initialize(MpiThreadLevel wanted) const override {
    const bool concurrent = wanted == MpiThreadLevel::kConcurrent;
    int provided = 0;
    HVDRUN_MPI(MPI_Init_thread, nullptr, nullptr,
               concurrent ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED, &provided);
  }

  void world_barrier() const override { HVDRUN_MPI(MPI_Barrier, MPI_COMM_WORLD); }

  void finalize() const override { check(MPI_Finalize(), "MPI_Finalize"); }

  [[nodiscard]] MpiComm create_comm(const std::vector<int32_t>& world_ranks) const override {
    MPI_Group world = group_of(MPI_COMM_WORLD);
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    HVDRUN_MPI(MPI_Group_incl, world, static_cast<int>(world_ranks.size()), world_ranks.data(),
               &group);
    HVDRUN_MPI(MPI_Comm_create_group, MPI_COMM_WORLD, group, kCreateGroupTag, &comm);
    HVDRUN_MPI(MPI_Comm_set_errhandler, comm, MPI_ERRORS_RETURN);
    HVDRUN_MPI(MPI_Group_free, &group);
    HVDRUN_MPI(MPI_Group_free, &world);
    return pack<MpiComm>(comm);
  }

  void broadcast(std::string& bytes, MpiComm comm) const override {
    auto length = static_cast<int>(bytes.size());
    HVDRUN_MPI(MPI_Bcast, &length, 1, MPI_INT, 0, unpack<MPI_Comm>(comm));
    bytes.resize(length);
    HVDRUN_MPI(MPI_Bcast, bytes.data(), length, MPI_BYTE, 0, unpack<MPI_Comm>(comm));
  }

  void swap(std::string& bytes, int peer, MpiComm comm) const override {
    HVDRUN_MPI(MPI_Sendrecv_replace, bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, peer,
               kDataTag, peer, kDataTag, unpack<MPI_Comm>(comm), MPI_STATUS_IGNORE);
  }

  [[nodiscard]] MpiRequest start_send(const void* data, int bytes, int peer,
                                      MpiComm comm) const override {
    MPI_Request request = MPI_REQUEST_NULL;
    HVDRUN_MPI(MPI_Isend, data, bytes, MPI_BYTE, peer, kDataTag, unpack<MPI_Comm>(comm), &request);
    return pack<MpiRequest>(request);
  }

  [[nodiscard]] MpiRequest start_receive(void* data, int bytes, int peer,
                                         MpiComm comm) const override {
    MPI_Request request = MPI_REQUEST_NULL;
    HVDRUN_MPI(MPI_Irecv, data, bytes, MPI_BYTE, peer, kDataTag, unpack<MPI_Comm>(comm), &request);
    return pack<MpiRequest>(request);
  }

  [[nodiscard]] bool test(MpiRequest request) const override {
    auto handle = unpack<MPI_Request>(request);
    int done = 0;
    HVDRUN_MPI(MPI_Test, &handle, &done, MPI_STATUS_IGNORE);
    return done != 0;
  }

  // A probe that finds a message returns without making progress, so this looks for one that no
  // rank sends.
  void make_progress(MpiComm comm) const override {
    int found = 0;
    HVDRUN_MPI(MPI_Iprobe, MPI_ANY_SOURCE, kUnusedTag, unpack<MPI_Comm>(comm), &found,
               MPI_STATUS_IGNORE);
  }

 private:
  void check(int code, const char* function) const {
    if (code == MPI_SUCCESS) return;
    char text[MPI_MAX_ERROR_STRING] = {};
    int length = 0;
    MPI_Error_string(code, text, &length);
    fail_(function, text);
  }

  [[nodiscard]] int size_of(MPI_Comm comm) const {
    int size = 0;
    HVDRUN_MPI(MPI_Comm_size, comm, &size);
    return size;
  }

  [[nodiscard]] MPI_Group group_of(MPI_Comm comm) const {
    MPI_Group group = MPI_GROUP_NULL;
    HVDRUN_MPI(MPI_Comm_group, comm, &group);
    return group;
  }

  MpiFail fail_;
};

}  // namespace

const MpiCalls* hvdrun_mpi_shim_1(MpiFail fail) {
  static const Shim kShim(fail);
  return &kShim;
}

}  // namespace hvdrun::runtime
