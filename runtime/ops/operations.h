// The traits of each kind of operation. The Python extension includes this header too, so it may
// depend only on the C API.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "hvdrun/hvdrun.h"

namespace hvdrun::runtime {

/// A new kind of operation takes the next number in hvdrun.h and a row in kOperations. Code asks
/// for a trait, and never compares kinds by their order.
struct OperationTraits {
  enum class Tensors : uint8_t { kNone, kOne, kGroup };
  enum class Peer : uint8_t { kNone, kRoot, kOtherEnd };
  enum class Scope : uint8_t { kAnywhere, kJobOnly, kContextOnly };
  /// How the first dimension of a result relates to that of the input.
  enum class ResultRows : uint8_t {
    kSame,
    kShare,     ///< Each member gets its share of the input's rows.
    kFromPeers  ///< Row counts may differ by member, so the size is known only after agreement.
  };

  hvdrun_op_kind number;
  std::string_view name;
  Tensors tensors = Tensors::kNone;
  Peer peer = Peer::kNone;
  ResultRows result_rows = ResultRows::kSame;
  bool reduces = false;            ///< It takes a reduction and scale factors.
  bool splits_input = false;       ///< It divides the input's rows among the members.
  bool may_inline = false;         ///< A small input may be sent inside the request.
  bool works_beside_join = false;  ///< It can complete while some members are in a join.
  bool job_wide = false;           ///< Every rank takes part, whichever process set is named.
  bool takes_ranks = false;        ///< It lists the members of a process set.
  Scope scope = Scope::kAnywhere;

  [[nodiscard]] constexpr bool has_tensors() const { return tensors != Tensors::kNone; }
  [[nodiscard]] constexpr bool has_peer() const { return peer != Peer::kNone; }
  [[nodiscard]] constexpr bool is_pairwise() const { return peer == Peer::kOtherEnd; }
  [[nodiscard]] constexpr bool keeps_shape() const { return result_rows == ResultRows::kSame; }
  [[nodiscard]] constexpr bool rows_may_differ() const {
    return result_rows == ResultRows::kFromPeers;
  }
  /// Whether CPU tensors may be matched with GPU tensors, which then go through host memory.
  [[nodiscard]] constexpr bool may_stage() const { return has_tensors() && !is_pairwise(); }
  /// The prefix of operation names. A send and a receive share a prefix, because they match by
  /// name.
  [[nodiscard]] constexpr std::string_view name_prefix() const {
    return is_pairwise() ? "sendrecv" : name;
  }
};

inline constexpr auto kOperations = [] {
  using Tensors = OperationTraits::Tensors;
  using Peer = OperationTraits::Peer;
  using Scope = OperationTraits::Scope;
  using ResultRows = OperationTraits::ResultRows;
  return std::to_array<OperationTraits>({
      {.number = HVDRUN_ALLREDUCE,
       .name = "allreduce",
       .tensors = Tensors::kGroup,
       .reduces = true,
       .may_inline = true,
       .works_beside_join = true},
      {.number = HVDRUN_ALLGATHER,
       .name = "allgather",
       .tensors = Tensors::kGroup,
       .result_rows = ResultRows::kFromPeers,
       .may_inline = true,
       .works_beside_join = true},
      {.number = HVDRUN_BROADCAST,
       .name = "broadcast",
       .tensors = Tensors::kGroup,
       .peer = Peer::kRoot,
       .may_inline = true},
      {.number = HVDRUN_ALLTOALL,
       .name = "alltoall",
       .tensors = Tensors::kOne,
       .result_rows = ResultRows::kFromPeers,
       .splits_input = true},
      {.number = HVDRUN_REDUCESCATTER,
       .name = "reducescatter",
       .tensors = Tensors::kGroup,
       .result_rows = ResultRows::kShare,
       .reduces = true,
       .splits_input = true},
      {.number = HVDRUN_BARRIER, .name = "barrier", .works_beside_join = true},
      {.number = HVDRUN_JOIN, .name = "join", .job_wide = true, .scope = Scope::kJobOnly},
      {.number = HVDRUN_SEND,
       .name = "send",
       .tensors = Tensors::kOne,
       .peer = Peer::kOtherEnd,
       .may_inline = true},
      {.number = HVDRUN_RECV, .name = "recv", .tensors = Tensors::kOne, .peer = Peer::kOtherEnd},
      {.number = HVDRUN_ADD_PROCESS_SET,
       .name = "add_process_set",
       .job_wide = true,
       .takes_ranks = true,
       .scope = Scope::kJobOnly},
      {.number = HVDRUN_REMOVE_PROCESS_SET,
       .name = "remove_process_set",
       .job_wide = true,
       .scope = Scope::kJobOnly},
      {.number = HVDRUN_FIND_PROCESS_SET,
       .name = "find_process_set",
       .takes_ranks = true,
       .scope = Scope::kContextOnly},
  });
}();

/// Whether each row's `number` equals its index in the table.
template <typename Table>
constexpr bool is_indexed_by_number(const Table& table) {
  for (size_t i = 0; i < table.size(); ++i) {
    if (static_cast<size_t>(table[i].number) != i) return false;
  }
  return true;
}
static_assert(is_indexed_by_number(kOperations));

/// Check a number that comes from a caller or from the network before asking for its traits.
constexpr bool is_known(hvdrun_op_kind kind) {
  return static_cast<uint32_t>(kind) < kOperations.size();
}
constexpr const OperationTraits& traits_of(hvdrun_op_kind kind) { return kOperations.at(kind); }
constexpr std::string_view name_of(hvdrun_op_kind kind) { return traits_of(kind).name; }
constexpr bool is_pairwise(hvdrun_op_kind kind) { return traits_of(kind).is_pairwise(); }

}  // namespace hvdrun::runtime
