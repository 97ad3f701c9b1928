#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/wire.h"
#include "hvdrun/hvdrun.h"

/// Wrappers for the C API calls that the benchmark makes. Each throws Error.
namespace hvdrun::bench {

using Handle = std::unique_ptr<hvdrun_request, decltype(&hvdrun_release)>;

void check(hvdrun_status status);
int property(hvdrun_property which);

/// Returns a CPU operation whose reduction is a sum. `tensor` may be null.
hvdrun_op operation(hvdrun_op_kind kind, const hvdrun_tensor* tensor, int32_t process_set = 0);
Handle run(const hvdrun_op& op);

void barrier(int32_t process_set = 0);
void allreduce(std::span<float> values, hvdrun_reduction reduction, int32_t process_set = 0);
int32_t add_process_set(std::span<const int32_t> ranks);
std::vector<std::string> allgather_bytes(const std::string& own);

/// Returns the items of all ranks, in rank order.
template <typename Item>
std::vector<Item> allgather(const std::vector<Item>& own) {
  std::vector<Item> all;
  for (const std::string& bytes : allgather_bytes(wire::encode(own))) {
    for (Item& item : wire::decode<std::vector<Item>>(bytes)) all.push_back(std::move(item));
  }
  return all;
}

}  // namespace hvdrun::bench
