#pragma once

#include <map>
#include <span>
#include <vector>

#include "runtime/cpu/fabric.h"
#include "runtime/ops/roster.h"

namespace hvdrun::runtime {

/// A buffer that is divided into one contiguous block per member, in member order.
struct Blocks {
  std::byte* data;
  std::vector<size_t> offsets;  ///< In bytes. The last entry is the total size.

  Blocks(const void* memory, std::span<const int64_t> counts, size_t unit_bytes);
  [[nodiscard]] std::byte* at(size_t index) const { return data + offsets[index]; }
  [[nodiscard]] size_t bytes(size_t index) const { return offsets[index + 1] - offsets[index]; }
};

/// A tensor of an allreduce. `out` may be `in`.
struct Operand {
  const std::byte* in;
  std::byte* out;
  size_t count;
};

/// The collective algorithms on host memory, which are the same for every transport. Each element
/// is either reduced on one rank and copied, or reduced on every rank in the same order, so all
/// ranks get bit-identical results.
///
/// All of `members` must make the same call. Not thread-safe. The inputs of a reduction must
/// already be prescaled, and an average must be of floats.
class Collectives {
 public:
  /// A rank exchanges data with up to `radix` - 1 other hosts in one step. More hosts take several
  /// steps.
  Collectives(Fabric& fabric, const Roster& roster, int rank, size_t radix = 8)
      : fabric_(fabric), roster_(roster), rank_(rank), radix_(radix) {}

  /// Several tensors are sent in the same steps, so the latency is paid once.
  void allreduce(const Members& members, std::span<const Operand> tensors,
                 const Reduction& reduction);
  /// Merges the members' vectors in a binary tree: in pairs, then pairs of pairs, and so on. A
  /// group that has no partner at one level passes to the next level unchanged.
  void adasum(const Members& members, std::byte* data, size_t count, hvdrun_dtype dtype);
  void reducescatter(const Members& members, const Blocks& in, std::byte* out,
                     const Reduction& reduction);
  /// `own` holds this rank's block for each result, or is empty if those blocks are already in
  /// place. Several results are sent in the same steps, so the latency is paid once.
  void allgather(const Members& members, std::span<const Blocks> results,
                 std::span<const std::byte* const> own = {});
  void broadcast(const Members& members, int root, std::byte* data, size_t bytes);
  void alltoall(const Members& members, const Blocks& in, const Blocks& out);

  /// Whether all of `members` share memory with this rank.
  [[nodiscard]] bool all_local(const Members& members) const;

 private:
  using Groups = std::vector<Members>;

  const Groups& groups_of(const Members& members);
  [[nodiscard]] Groups by_host(const Members& members) const;
  [[nodiscard]] const Members& own_group(const Groups& groups) const;
  void reduce_locally(const Members& members, const Operand& tensor, const Reduction& reduction);
  void reduce_segment(const Members& members, std::span<const Operand> tensors,
                      const Reduction& reduction);
  void reduce_remotely(const Members& group, std::span<const Operand> own,
                       std::span<const Send> sends, std::span<Accumulator> accumulators,
                       size_t unit);
  void average_between_groups(const Members& counterparts, std::span<const Operand> parts,
                              std::span<const Accumulator> accumulators,
                              const Reduction& reduction);
  Accumulator reduce_blocks(const Members& group, const Blocks& in, size_t offset, std::byte* out,
                            const Reduction& reduction);
  void share_blocks(const Members& group, std::span<const Blocks> all, int already_has = -1);
  void fan_out(const Members& group, int root, std::byte* data, size_t bytes);

  Fabric& fabric_;
  const Roster& roster_;
  int rank_;
  size_t radix_;
  std::map<Members, Groups> groups_;
  Buffer partner_;
  Buffer partial_sums_;
};

}  // namespace hvdrun::runtime
