#include "runtime/agreement/decision.h"

#include <algorithm>
#include <functional>
#include <map>

#include "base/format.h"
#include "runtime/agreement/call_check.h"
#include "runtime/agreement/checked_at.h"
#include "runtime/agreement/disagreement.h"
#include "runtime/cpu/accumulator.h"
#include "runtime/cpu/integer_average.h"
#include "runtime/ops/identity.h"

namespace hvdrun::runtime {
namespace {

using Describe = std::function<std::string(const Signature&)>;
using RankSignatures = std::vector<std::pair<int, const Signature*>>;

std::string disagreement(const RankSignatures& rank_signatures, const Roster& roster,
                         const std::string& aspect, const Describe& describe) {
  std::map<std::string, Members> ranks_by_text;
  for (const auto& [rank, signature] : rank_signatures)
    ranks_by_text[describe(*signature)].push_back(rank);
  return disagreement_text(aspect, std::move(ranks_by_text), roster);
}

/// Vendors may mix, so all GPUs are one kind of device here.
bool on_gpu(const Signature& signature) { return signature.device != HVDRUN_CPU; }

/// Whether the submissions mix GPU tensors with CPU tensors whose `staged` flag has the given
/// value.
bool mixes(const std::vector<Submit>& submitted, bool staged) {
  bool has_gpu = false;
  bool has_cpu = false;
  for (const Submit& submit : submitted) {
    has_gpu |= on_gpu(submit.signature);
    has_cpu |= submit.id != 0 && !on_gpu(submit.signature) && submit.signature.staged == staged;
  }
  return has_gpu && has_cpu;
}

bool fits(const TensorInfo& a, const TensorInfo& b, hvdrun_op_kind kind) {
  if (a.dtype != b.dtype || a.shape.size() != b.shape.size()) return false;
  const int skipped = traits_of(kind).rows_may_differ() && !a.shape.empty() ? 1 : 0;
  return std::equal(a.shape.begin() + skipped, a.shape.end(), b.shape.begin() + skipped);
}

bool fits(const Signature& a, const Signature& b) {
  return a.kind == b.kind && a.reduction == b.reduction && a.prescale == b.prescale &&
         a.postscale == b.postscale && a.peer == b.peer && a.ranks == b.ranks &&
         std::equal(a.tensors.begin(), a.tensors.end(), b.tensors.begin(), b.tensors.end(),
                    [&](const auto& x, const auto& y) { return fits(x, y, a.kind); });
}

std::string explain_tensors(const RankSignatures& rank_signatures, const Roster& roster) {
  const Signature& first = *rank_signatures.front().second;
  for (size_t i = 0; i < first.tensors.size(); ++i) {
    const auto same = [&](const auto& other) {
      return fits(first.tensors[i], other.second->tensors[i], first.kind);
    };
    if (std::all_of(rank_signatures.begin(), rank_signatures.end(), same)) continue;
    const std::string which = first.tensors.size() > 1 ? sformat(" of tensor {}", i) : "";
    std::string text =
        disagreement(rank_signatures, roster, "the type" + which,
                     [i](const Signature& s) { return std::string(name_of(s.tensors[i].dtype)); });
    if (!text.empty()) return text;
    const char* note =
        traits_of(first.kind).rows_may_differ() ? " (only the first dimension may differ)" : "";
    return disagreement(rank_signatures, roster, "the shape" + which + note,
                        [i](const Signature& s) { return shape_text(s.tensors[i].shape); });
  }
  return "";
}

std::string device_text(const Signature& signature) { return on_gpu(signature) ? "GPU" : "CPU"; }

std::string explain(const RankSignatures& rank_signatures, const Roster& roster,
                    bool devices_clash) {
  const bool is_broadcast = rank_signatures.front().second->kind == HVDRUN_BROADCAST;
  const std::pair<const char*, Describe> aspects[] = {
      {"the operation", [](const Signature& s) { return std::string(name_of(s.kind)); }},
      {"the reduction", [](const Signature& s) { return std::string(name_of(s.reduction)); }},
      {is_broadcast ? "the root rank" : "the process set",
       [](const Signature& s) { return std::to_string(s.peer); }},
      {"the members",
       [](const Signature& s) { return shape_text(Shape(s.ranks.begin(), s.ranks.end())); }},
      {"the prescale factor", [](const Signature& s) { return sformat("{}", s.prescale); }},
      {"the postscale factor", [](const Signature& s) { return sformat("{}", s.postscale); }},
      {"the device", [=](const Signature& s) { return devices_clash ? device_text(s) : ""; }},
      {"the number of tensors",
       [](const Signature& s) { return std::to_string(s.tensors.size()); }},
  };
  for (const auto& [aspect, describe] : aspects) {
    std::string text = disagreement(rank_signatures, roster, aspect, describe);
    if (!text.empty()) return text;
  }
  return explain_tensors(rank_signatures, roster);
}

std::string find_fault(const std::vector<Submit>& submitted, const Signature& first,
                       const Members& members, const Roster& roster) {
  Members joined;
  const bool devices_clash = mixes(submitted, false);
  bool agreed = !devices_clash;
  for (size_t i = 0; i < members.size(); ++i) {
    if (submitted[i].id == 0) joined.push_back(members[i]);
    agreed = agreed && (submitted[i].id == 0 || fits(first, submitted[i].signature));
  }
  if (!agreed) {
    RankSignatures rank_signatures;
    for (size_t i = 0; i < members.size(); ++i) {
      if (submitted[i].id != 0) rank_signatures.emplace_back(members[i], &submitted[i].signature);
    }
    return explain(rank_signatures, roster, devices_clash);
  }
  if (!joined.empty() && !traits_of(first.kind).works_beside_join) {
    return sformat("{} is not supported with join, which {} called", name_of(first.kind),
                   roster.describe(joined));
  }
  const auto is_scalar = [](const TensorInfo& tensor) { return tensor.shape.empty(); };
  if (first.kind == HVDRUN_ALLGATHER &&
      std::any_of(first.tensors.begin(), first.tensors.end(), is_scalar)) {
    return "a scalar has no first dimension to gather on; reshape it to [1]";
  }
  return "";
}

std::byte* bytes_of(std::string& payload) { return reinterpret_cast<std::byte*>(payload.data()); }

std::string combined(std::vector<Submit>& submitted, const Reduction& reduction) {
  std::string result = std::move(*submitted[0].payload);
  std::byte* const data = bytes_of(result);
  Accumulator accumulator(reduction, result.size());
  for (size_t i = 1; i < submitted.size(); ++i) {
    accumulator.combine(0, data, data, bytes_of(*submitted[i].payload), result.size());
  }
  accumulator.finish(data);
  return result;
}

std::string reduced(std::vector<Submit>& submitted, const Signature& signature) {
  const TensorInfo& tensor = signature.tensors[0];
  const size_t count = tensor.elements();
  for (Submit& submit : submitted) {
    if (submit.id == 0) {
      fill_with_identity(submit.payload.emplace(tensor.bytes(), '\0').data(), count, tensor.dtype,
                         signature.reduction);
    }
    if (submit.payload->size() != tensor.bytes()) throw wire::Malformed();
  }
  const Reduction reduction = Reduction::of(signature, tensor.dtype, submitted.size());
  if (!reduction.averages_integers()) return combined(submitted, reduction);

  const IntegerAverage average(reduction);
  for (Submit& submit : submitted) {
    std::string wide(count * average.wide_size(), '\0');
    average.widen(wide.data(), submit.payload->data(), count);
    submit.payload = std::move(wide);
  }
  std::string result(tensor.bytes(), '\0');
  average.narrow(result.data(), combined(submitted, average.sum()).data(), count);
  return result;
}

std::optional<std::string> small_result(std::vector<Submit>& submitted, const Signature& signature,
                                        const Members& members) {
  if (signature.kind == HVDRUN_BROADCAST)
    return std::move(checked_at(submitted, index_in(members, signature.peer)).payload);
  const auto came_along = [](const Submit& submit) { return submit.id == 0 || submit.payload; };
  if (!std::all_of(submitted.begin(), submitted.end(), came_along)) return std::nullopt;
  if (signature.kind == HVDRUN_ALLREDUCE) return reduced(submitted, signature);
  std::string gathered;
  for (const Submit& submit : submitted) {
    if (submit.id != 0) gathered += *submit.payload;
  }
  return gathered;
}

}  // namespace

Decision decide(std::vector<Submit> submitted, const Members& members, const Roster& roster) {
  Decision decision;
  Agreed& agreed = decision.agreed;
  decision.ids.reserve(submitted.size());
  for (const Submit& submit : submitted) decision.ids.push_back(submit.id);
  Submit& first =
      *std::find_if(submitted.begin(), submitted.end(), [](const Submit& s) { return s.id != 0; });
  const Signature& signature = first.signature;
  std::string fault = first.call ? compare_calls(submitted, members, roster) : "";
  if (fault.empty()) fault = find_fault(submitted, signature, members, roster);
  if (!fault.empty()) {
    agreed.status = HVDRUN_MISMATCH;
    agreed.error = first.name + ": " + fault + call_sites_text(submitted, members, roster);
    return decision;
  }
  for (size_t i = 0; i < signature.tensors.size(); ++i) {
    if (signature.kind != HVDRUN_ALLGATHER) {
      decision.bytes += signature.tensors[i].bytes();
      continue;
    }
    for (const Submit& submit : submitted) {
      const bool has_joined = submit.id == 0;
      agreed.rows.push_back(has_joined ? 0 : submit.signature.tensors[i].shape[0]);
      decision.bytes += has_joined ? 0 : submit.signature.tensors[i].bytes();
    }
  }
  if (signature.kind == HVDRUN_ALLTOALL) {
    for (Submit& submit : submitted) decision.splits.push_back(std::move(submit.splits));
  }
  const bool staged = mixes(submitted, true);
  if (traits_of(signature.kind).may_inline && !staged)
    agreed.payload = small_result(submitted, signature, members);
  agreed.signature = std::move(first.signature);
  agreed.signature.staged = staged;
  agreed.some_joined = std::ranges::count(decision.ids, 0) > 0;
  return decision;
}

Decision decide_vote(std::vector<SubmitRun> runs, const Members& everyone, const Roster& roster) {
  const Submit& first = runs.front().submit;
  std::optional<Decision> decision;
  if (runs.size() == 1 && !first.payload && first.signature.kind != HVDRUN_ALLTOALL) {
    // One rank stands for all. It is the root, if the operation has one.
    Decision one = decide({first}, {first.signature.peer}, roster);
    if (one.agreed.status == HVDRUN_OK) decision = std::move(one);
  }
  if (!decision) {
    std::vector<Submit> submitted;
    submitted.reserve(everyone.size());
    for (const SubmitRun& run : runs) submitted.insert(submitted.end(), run.ranks, run.submit);
    decision = decide(std::move(submitted), everyone, roster);
  } else if (first.signature.kind == HVDRUN_ALLGATHER) {
    std::vector<int64_t>& all_rows = decision->agreed.rows;
    for (const int64_t rows : std::exchange(all_rows, {}))
      all_rows.insert(all_rows.end(), everyone.size(), rows);
    decision->bytes *= everyone.size();
  }
  decision->ids.clear();
  decision->name = first.name;
  return std::move(*decision);
}

void set_received_rows(Batch& batch, std::span<const Decision> decisions, size_t member) {
  for (size_t i = 0; i < decisions.size(); ++i) {
    if (decisions[i].splits.empty()) continue;
    batch.ops[i].rows.clear();
    for (const auto& sent : decisions[i].splits)
      batch.ops[i].rows.push_back(checked_at(sent, member));
  }
}

std::string compare_ends(const Submit& send, int sender, const Submit& receive, int receiver,
                         const Roster& roster) {
  const Signature& sent = send.signature;
  const Signature& expected = receive.signature;
  const auto shape_of = [](const Submit& end) -> const Shape& {
    return end.call ? checked_at(end.call->shapes, 0) : end.signature.tensors.at(0).shape;
  };
  if (sent.tensors == expected.tensors && on_gpu(sent) == on_gpu(expected) &&
      (!send.call || hold_alike(shape_of(send), shape_of(receive))))
    return "";
  const auto text = [&](const Submit& end) {
    return sformat("{} {} on the {}", name_of(end.signature.tensors.at(0).dtype),
                   shape_text(shape_of(end)), device_text(end.signature));
  };
  return sformat("{}: {} sends {}, but {} expects {}{}", send.name, roster.describe({sender}),
                 text(send), roster.describe({receiver}), text(receive),
                 call_sites_text({send, receive}, {sender, receiver}, roster));
}

}  // namespace hvdrun::runtime
