#include "runtime/ops/request.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"

namespace hvdrun::runtime {
namespace {

constexpr int kMaxDimensions = 255;

template <typename Enum>
Enum checked(Enum value, std::string_view what) {
  if (!is_known(value)) {
    throw StatusError(HVDRUN_INVALID_ARGUMENT,
                      sformat("{} is not a known {}", static_cast<uint32_t>(value), what));
  }
  return value;
}

}  // namespace

Request::Request(const hvdrun_op& op, const hvdrun_call* given)
    : process_set(op.process_set),
      name(op.name != nullptr ? op.name : ""),
      named(op.name != nullptr),
      queue_repeats(op.queue_repeats != 0),
      exchange(op.exchange != 0),
      device_index(op.device_index),
      stream(op.stream),
      allocate(op.allocate),
      allocates_idle_memory(op.allocates_idle_memory != 0),
      done(op.done),
      user(op.user) {
  const hvdrun_op_kind kind = checked(op.kind, "kind of operation");
  const OperationTraits& traits = traits_of(kind);
  signature.kind = kind;
  signature.device = checked(op.device, "device");
  signature.staged = op.staged != 0 && signature.device == HVDRUN_CPU && traits.may_stage();
  if (traits.has_peer()) signature.peer = op.peer;
  if (given != nullptr) {
    copy_call(op, *given);
  } else if (traits.scope == OperationTraits::Scope::kContextOnly) {
    refuse("it needs a context", HVDRUN_UNSUPPORTED);
  }
  if (traits.has_tensors()) copy_tensors(op);
  if (traits.reduces) {
    signature.reduction = checked(op.reduction, "reduction");
    signature.prescale = op.prescale;
    signature.postscale = op.postscale;
    check_reduction();
  }
  if (kind == HVDRUN_ALLTOALL && op.splits != nullptr) {
    if (op.split_count <= 0) refuse("splits is empty; it needs one entry for each rank");
    splits.assign(op.splits, op.splits + op.split_count);
  }
  if (traits.takes_ranks && op.ranks.count > 0) {
    signature.ranks.assign(op.ranks.ranks, op.ranks.ranks + op.ranks.count);
  }
  if (kind == HVDRUN_REMOVE_PROCESS_SET) signature.peer = process_set;
  if (traits.job_wide) process_set = 0;
}

void Request::refuse(const std::string& why, hvdrun_status as) const {
  throw StatusError(as, sformat("{}: {}", named ? name : name_of(signature.kind), why));
}

void Request::copy_call(const hvdrun_op& op, const hvdrun_call& given) {
  if (traits_of(signature.kind).scope == OperationTraits::Scope::kJobOnly)
    refuse("a context has no such operation", HVDRUN_UNSUPPORTED);
  if (signature.device != HVDRUN_CPU)
    refuse("a context takes tensors on the CPU", HVDRUN_UNSUPPORTED);
  ContextCall& own = call.emplace(ContextCall{
      .label = given.label != nullptr ? given.label : std::string(name_of(signature.kind)),
      .site = given.site != nullptr ? given.site : "",
      .timeout_ms = given.timeout_ms,
      .any_source = given.any_source != 0 && signature.kind == HVDRUN_RECV});
  if (signature.kind == HVDRUN_ALLTOALL && given.receive_splits != nullptr && op.split_count > 0)
    own.receive_splits.assign(given.receive_splits, given.receive_splits + op.split_count);
}

void Request::copy_tensors(const hvdrun_op& op) {
  const OperationTraits& traits = traits_of(signature.kind);
  if (op.tensor_count < 1 || op.tensors == nullptr) refuse("it has no tensor");
  if (op.tensor_count > 1 && traits.tensors != OperationTraits::Tensors::kGroup) {
    refuse("it takes one tensor, not a group");
  }
  tensors.reserve(op.tensor_count);
  const std::span all(op.tensors, op.tensor_count);
  const bool is_allgather = signature.kind == HVDRUN_ALLGATHER;
  const bool flattens = call && (!is_allgather || std::ranges::any_of(all, &hvdrun_tensor::output));
  const bool size_is_known =
      !traits.rows_may_differ() || (flattens && (is_allgather || !call->receive_splits.empty()));
  for (const hvdrun_tensor& given : all) {
    if (given.ndim < 0 || given.ndim > kMaxDimensions) {
      refuse(sformat("a tensor cannot have {} dimensions", given.ndim));
    }
    TensorInfo info{checked(given.dtype, "type"), Shape(given.shape, given.shape + given.ndim)};
    auto bytes = static_cast<int64_t>(size_of(info.dtype));
    for (const int64_t dimension : info.shape) {
      if (dimension < 0 || __builtin_mul_overflow(bytes, dimension, &bytes)) {
        refuse(sformat("{} is not a possible shape", shape_text(info.shape)));
      }
    }
    if (flattens) {
      call->shapes.push_back(std::exchange(info.shape, {static_cast<int64_t>(info.elements())}));
    }
    if (info.shape.empty() && traits.splits_input) {
      refuse("a scalar has no first dimension to split; reshape it to [1] or larger");
    }
    if (given.output != nullptr && !size_is_known) {
      refuse("the size of its result is not known yet, so output must be NULL");
    }
    signature.tensors.push_back(std::move(info));
    tensors.push_back({given.input, given.output});
  }
}

void Request::check_reduction() const {
  const hvdrun_reduction reduction = signature.reduction;
  if (std::isnan(signature.prescale) || std::isnan(signature.postscale)) {
    refuse("a scale factor is not a number");
  }
  if (reduction == HVDRUN_ADASUM && signature.kind != HVDRUN_ALLREDUCE) {
    refuse("Adasum is for allreduce only", HVDRUN_UNSUPPORTED);
  }
  const bool scaled =
      reduction == HVDRUN_AVERAGE || signature.prescale != 1 || signature.postscale != 1;
  for (const TensorInfo& tensor : signature.tensors) {
    const bool unordered =
        is_complex(tensor.dtype) && (reduction == HVDRUN_MIN || reduction == HVDRUN_MAX);
    if (unordered || (reduction == HVDRUN_ADASUM && !is_real_float(tensor.dtype))) {
      refuse(sformat("{} is not defined for {}", name_of(reduction), name_of(tensor.dtype)));
    }
    if (tensor.dtype == HVDRUN_BOOL && scaled) {
      refuse(
          "bool cannot be averaged or scaled; use Sum or Max for 'or', Min or Product for 'and'");
    }
  }
}

void Request::check_against(const Members& members, int rank, int job_size) {
  const hvdrun_op_kind kind = signature.kind;
  if (index_in(members, rank) < 0) {
    refuse(sformat("rank {} is not a member of process set {} (ranks {})", rank, process_set,
                   ranks_text(members)));
  }
  if (call && call->any_source) signature.peer = rank;  // Until the sender is known.
  if (traits_of(kind).has_peer() && index_in(members, signature.peer) < 0) {
    refuse(sformat("{} {} is not among ranks {}", is_pairwise(kind) ? "rank" : "root rank",
                   signature.peer, ranks_text(members)));
  }
  if (kind == HVDRUN_ALLTOALL) check_splits(members.size());
  if (traits_of(kind).takes_ranks) signature.ranks = checked_members(signature.ranks, job_size);
  if (kind == HVDRUN_REMOVE_PROCESS_SET && signature.peer == 0) {
    refuse("the global process set cannot be removed");
  }
  if (kind == HVDRUN_RECV || (kind == HVDRUN_BROADCAST && rank != signature.peer)) return;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].input == nullptr && signature.tensors[i].elements() > 0) refuse("input is NULL");
  }
}

void Request::check_splits(size_t members) {
  const int64_t rows = signature.tensors[0].shape[0];
  const auto parts = static_cast<int64_t>(members);
  if (splits.empty()) {
    if (rows % parts != 0) {
      refuse(sformat("{} rows do not split evenly among {} ranks; pass splits", rows, parts));
    }
    splits.assign(members, rows / parts);
  }
  if (splits.size() != members) {
    refuse(sformat("splits has {} entries for {} ranks", splits.size(), members));
  }
  if (call && !call->receive_splits.empty() && call->receive_splits.size() != members) {
    refuse(sformat("receive_splits has {} entries for {} ranks", call->receive_splits.size(),
                   members));
  }
  int64_t left = rows;
  for (const int64_t split : splits) {
    if (split < 0) refuse(sformat("splits {} has a negative entry", shape_text(splits)));
    if (split > left) {
      refuse(sformat("splits {} add up to more than the {} rows", shape_text(splits), rows));
    }
    left -= split;
  }
}

void* Request::prepare_output(size_t index, Shape shape) {
  Tensor& tensor = tensors[index];
  TensorInfo result{signature.tensors[index].dtype, std::move(shape)};
  const size_t bytes = result.bytes();
  tensor.output_shape = std::move(result.shape);
  if (tensor.output != nullptr) return tensor.output;
  if (allocate != nullptr) {
    tensor.output = allocate(user, static_cast<int32_t>(index), tensor.output_shape.data(),
                             static_cast<int32_t>(tensor.output_shape.size()));
    if (tensor.output != nullptr) return tensor.output;
    if (bytes > 0) {
      refusal =
          sformat("{}: no room for a result of shape {}", name, shape_text(tensor.output_shape));
    }
  }
  return tensor.output = tensor.owned.reserve(bytes);
}

Members checked_members(Members ranks, int job_size) {
  const auto refuse = [](const std::string& why) {
    throw StatusError(HVDRUN_INVALID_ARGUMENT, "a set of ranks " + why);
  };
  std::sort(ranks.begin(), ranks.end());
  if (ranks.empty()) refuse("cannot be empty");
  for (const int rank : {ranks.front(), ranks.back()}) {
    if (rank < 0 || rank >= job_size) {
      refuse(sformat("cannot hold rank {}: the job has ranks 0 to {}", rank, job_size - 1));
    }
  }
  if (const auto twice = std::adjacent_find(ranks.begin(), ranks.end()); twice != ranks.end()) {
    refuse(sformat("cannot hold rank {} twice", *twice));
  }
  return ranks;
}

}  // namespace hvdrun::runtime
