#include "runtime/bench/gpu_trial.h"

#include <unistd.h>

#include <algorithm>
#include <memory>

#include "base/fd.h"
#include "base/format.h"
#include "device_probe/probe.h"
#include "runtime/bench/allreduce_trial.h"
#include "runtime/bench/calls.h"
#include "runtime/gpu/communicator.h"
#include "runtime/gpu/request_state.h"
#include "runtime/ops/request.h"

namespace hvdrun::bench {
namespace {

/// What a rank tells the others. Only the first rank of each host fills in the GPUs.
struct RankInfo {
  std::string host;
  int32_t kind = HVDRUN_CPU;
  int32_t gpus = 0;
  HVDRUN_WIRE_FIELDS(host, kind, gpus)
};

struct OwnGpu {
  hvdrun_device kind;
  int index;
};

/// In the order of the ranks, each with the GPUs of its host.
std::vector<RankInfo> find_gpus(const std::string& host_name) {
  RankInfo own{host_name};
  if (property(HVDRUN_LOCAL_RANK) == 0) {
    using namespace device_probe;
    const auto gpus = training_gpus(probe_host({.environment = current_environment()}));
    if (!gpus.empty() && gpus[0].vendor != Vendor::kIntel) {
      own.kind = gpus[0].vendor == Vendor::kNvidia ? HVDRUN_CUDA : HVDRUN_ROCM;
      own.gpus = static_cast<int32_t>(gpus.size());
    }
  }
  std::vector<RankInfo> ranks = allgather<RankInfo>({own});
  for (RankInfo& rank : ranks) rank = *std::ranges::find(ranks, rank.host, &RankInfo::host);
  return ranks;
}

/// The library that carried a finished operation, or else "host memory". The C API does not tell.
std::string route_of(hvdrun_handle handle) {
  const auto& request = *reinterpret_cast<const runtime::Request*>(handle);
  const auto* communicator = request.on_gpu->completion->communicator();
  return communicator ? communicator->name() : std::string(kHostMemoryRoute);
}

/// Value i of member m is i % kPeriod + m, so that a misplaced or missing share shows in the sum.
class GpuTensors {
 public:
  GpuTensors(OwnGpu gpu, size_t count, int member)
      : gpu_(gpu), values_(count), input_(allocate()), output_(allocate()) {
    std::ranges::fill(values_, -1);
    copy(output_.data(), values_.data());
    for (size_t i = 0; i < count; ++i) values_[i] = static_cast<float>(i % kPeriod + member);
    copy(input_.data(), values_.data());
  }

  Handle sum(int32_t process_set) {
    const int64_t count = std::ssize(values_);
    const hvdrun_tensor tensor{input_.data(), output_.data(), &count, 1, HVDRUN_FLOAT32};
    hvdrun_op op = operation(HVDRUN_ALLREDUCE, &tensor, process_set);
    op.device = gpu_.kind;
    op.device_index = gpu_.index;
    Handle handle = run(op);
    check(hvdrun_device_wait(handle.get(), -1));
    return handle;
  }

  bool hold_sum_of(size_t members) {
    copy(values_.data(), output_.data());
    const size_t offsets = members * (members - 1) / 2;
    for (size_t i = 0; i < values_.size(); ++i) {
      if (values_[i] != static_cast<float>(i % kPeriod * members + offsets)) return false;
    }
    return true;
  }

 private:
  static constexpr size_t kPeriod = 251;

  [[nodiscard]] size_t bytes() const { return values_.size() * sizeof(float); }
  gpu::Block allocate() { return gpu::Device::open(gpu_.kind, gpu_.index).memory().take(bytes()); }
  void copy(void* to, const void* from) {
    check(hvdrun_copy(gpu_.kind, gpu_.index, nullptr, to, from, bytes()));
  }

  OwnGpu gpu_;
  std::vector<float> values_;
  gpu::Block input_;
  gpu::Block output_;
};

struct Measured {
  std::string route;
  std::vector<AllreduceFigures> allreduces;
  HVDRUN_WIRE_FIELDS(route, allreduces)
};

Measured measure(OwnGpu gpu, int32_t process_set, int member, size_t members) {
  static constexpr int64_t kSizes[] = {4,        4 << 10,  64 << 10, 1 << 20,
                                       16 << 20, 64 << 20, 256 << 20};
  Measured measured;
  const auto prepare = [&](size_t count) {
    const auto tensors = std::make_shared<GpuTensors>(gpu, count, member);
    return AllreduceTrial{[=] { tensors->sum(process_set); },
                          [=] { return tensors->hold_sum_of(members); }};
  };
  measured.route = route_of(GpuTensors(gpu, 1, member).sum(process_set).get());
  measured.allreduces = time_allreduces({process_set, kSizes, 0.02}, prepare);
  if (members == 1) measured.route.clear();
  return measured;
}

}  // namespace

std::optional<GpuFigures> time_gpus(const std::string& host_name) {
  const std::vector<RankInfo> ranks = find_gpus(host_name);
  GpuFigures figures;
  std::vector<int32_t> members;
  for (int32_t rank = 0; rank < std::ssize(ranks); ++rank) {
    std::vector<std::string>& left_out = figures.hosts_left_out;
    if (ranks[rank].gpus > 0) {
      members.push_back(rank);
    } else if (std::ranges::count(left_out, ranks[rank].host) == 0) {
      left_out.push_back(ranks[rank].host);
    }
  }
  if (members.empty()) return std::nullopt;
  figures.ranks = static_cast<int>(members.size());

  const int rank = property(HVDRUN_RANK);
  const RankInfo& own = ranks[rank];
  const auto placed = [&](const Error& error) {
    return sformat("rank {} on {}: {}", rank, host_name, error.what());
  };
  std::optional<OwnGpu> gpu;
  std::vector<std::string> errors;
  try {
    if (own.gpus > 0) {
      gpu = {static_cast<hvdrun_device>(own.kind), property(HVDRUN_LOCAL_RANK) % own.gpus};
      gpu::Device::open(gpu->kind, gpu->index);
    }
  } catch (const Error& error) {
    errors.push_back(placed(error));
  }
  errors = allgather(errors);
  if (!errors.empty()) {
    figures.error = errors[0];
    return figures;
  }

  const int32_t process_set = members.size() < ranks.size() ? add_process_set(members) : 0;
  try {
    std::vector<Measured> measured;
    if (gpu) {
      const auto member = static_cast<int>(std::ranges::find(members, rank) - members.begin());
      measured.push_back(measure(*gpu, process_set, member, members.size()));
    }
    measured = allgather(measured);
    figures.route = measured[0].route;
    figures.allreduces = measured[0].allreduces;
  } catch (const Error& error) {
    figures.error = property(HVDRUN_CALL_ABORTED) != 0 ? error.what() : placed(error);
    // Once the job has ended, every rank is told the same cause, which rank 0 reports.
    if (rank != 0 && property(HVDRUN_CALL_ABORTED) == 0) {
      write_all(STDERR_FILENO, sformat("hvdrun bench: {}\n", figures.error));
    }
  }
  return figures;
}

}  // namespace hvdrun::bench
