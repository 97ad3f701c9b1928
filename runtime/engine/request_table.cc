#include "runtime/engine/request_table.h"

#include <algorithm>

#include "base/format.h"
#include "runtime/cpu/arithmetic.h"
#include "runtime/ops/reduction.h"

namespace hvdrun::runtime {
namespace {

/// Bounds what passes through the coordinator for one operation, however many ranks there are.
constexpr size_t kInlineBytesOfAllRanks = size_t{64} << 10;

bool reserves_name(const Request& request) {
  return request.named && !is_pairwise(request.signature.kind);
}

}  // namespace

void RequestTable::open(const std::vector<Members>& process_sets, size_t inline_bytes,
                        TimePoint now) {
  inline_bytes_ = inline_bytes;
  tally_ = {.opened_at = now};
  record_.clear();
  sets_.clear();
  add_set(0, everyone_);
  for (const Members& members : process_sets) add_set(static_cast<int32_t>(sets_.size()), members);
}

void RequestTable::add_set(int32_t id, const Members& members) {
  sets_[id] = {std::make_shared<const Members>(members)};
}

Submit RequestTable::admit(const std::shared_ptr<Request>& request, TimePoint now) {
  const hvdrun_op_kind kind = request->signature.kind;
  const Members& ranks = *members(request->process_set);
  request->check_against(ranks, rank_, static_cast<int>(everyone_.size()));
  if (reserves_name(*request)) {
    int& uses = names_[{request->process_set, request->name}];
    if (uses > 0 && !request->queue_repeats) {
      throw StatusError(
          HVDRUN_INVALID_ARGUMENT,
          sformat("{}: an operation with the same name is still in flight on rank {}; "
                  "wait for it, or use another name",
                  request->name, rank_));
    }
    ++uses;
  } else if (!request->named && is_pairwise(request->signature.kind)) {
    request->name = "sendrecv.noname";
  } else if (!request->named) {
    request->name = name_of(kind);
    request->name.append(".noname.")
        .append(std::to_string(sets_[request->process_set].unnamed[kind]++));
  }
  count_submission(*request, now);
  in_flight_.emplace(++last_id_, request);
  return {last_id_,          request->process_set,
          request->name,     request->signature,
          request->splits,   small_input(*request, kind == HVDRUN_SEND ? 1 : ranks.size()),
          request->exchange, request->call};
}

void RequestTable::count_submission(Request& request, TimePoint now) {
  request.number = ++tally_.submitted;
  request.submitted_at = now;
  if (in_flight_.empty()) tally_.pending_since = request.submitted_at;
  if (request.signature.device != HVDRUN_CPU)
    tally_.device = {request.signature.device, request.device_index};
  record_.submitted(request);
}

std::optional<std::string> RequestTable::small_input(const Request& request, size_t members) const {
  const Signature& signature = request.signature;
  const OperationTraits& traits = traits_of(signature.kind);
  const bool has_input = traits.peer != OperationTraits::Peer::kRoot || signature.peer == rank_;
  if (!traits.may_inline || !has_input || signature.reduction == HVDRUN_ADASUM) return std::nullopt;
  if (signature.device != HVDRUN_CPU || signature.tensors.size() != 1) return std::nullopt;
  const TensorInfo& tensor = signature.tensors[0];
  if (tensor.bytes() > std::min(inline_bytes_, kInlineBytesOfAllRanks / members))
    return std::nullopt;
  std::string payload(tensor.bytes(), '\0');
  const Reduction reduction = Reduction::of(signature, tensor.dtype, members);
  scale_into(payload.data(), request.tensors[0].input, tensor.elements(), tensor.dtype,
             reduction.averages_integers() ? 1 : reduction.prescale);
  return payload;
}

Request* RequestTable::find(uint64_t id) const {
  return id == 0 ? nullptr : in_flight_.at(id).get();
}

std::shared_ptr<Request> RequestTable::remove(const Agreed& agreed, TimePoint now) {
  std::shared_ptr<Request> request = std::move(in_flight_.extract(agreed.id).mapped());
  ++tally_.completed;
  if (in_flight_.empty()) tally_.waited += now - tally_.pending_since;
  record_.completed(*request, agreed.status);
  if (reserves_name(*request)) {
    const auto name = names_.find({request->process_set, request->name});
    if (--name->second == 0) names_.erase(name);
  }
  if (agreed.status != HVDRUN_OK) return request;
  const Signature& signature = request->signature;
  if (signature.kind == HVDRUN_ADD_PROCESS_SET) add_set(agreed.value, signature.ranks);
  if (signature.kind == HVDRUN_FIND_PROCESS_SET && !sets_.contains(agreed.value))
    add_set(agreed.value, signature.ranks);
  if (signature.kind == HVDRUN_REMOVE_PROCESS_SET) sets_.erase(signature.peer);
  if (signature.kind == HVDRUN_JOIN) {
    // The ranks that joined early have skipped some automatic names.
    for (auto& [id, set] : sets_) set.unnamed = {};
  }
  return request;
}

std::vector<std::shared_ptr<Request>> RequestTable::remove_all() {
  std::vector<std::shared_ptr<Request>> requests;
  requests.reserve(in_flight_.size());
  for (auto& [id, request] : in_flight_) requests.push_back(std::move(request));
  in_flight_.clear();
  names_.clear();
  return requests;
}

const std::shared_ptr<const Members>& RequestTable::members(int32_t process_set) const {
  const auto set = sets_.find(process_set);
  if (set == sets_.end()) {
    throw StatusError(HVDRUN_INVALID_ARGUMENT,
                      sformat("there is no process set with the id {}", process_set));
  }
  return set->second.members;
}

std::vector<const Request*> RequestTable::pending() const {
  std::vector<const Request*> requests;
  requests.reserve(in_flight_.size());
  for (const auto& [id, request] : in_flight_) requests.push_back(request.get());
  std::sort(requests.begin(), requests.end(),
            [](const Request* a, const Request* b) { return a->number < b->number; });
  return requests;
}

Duration RequestTable::time_waiting(TimePoint now) const {
  return std::max(Duration(),
                  tally_.waited + (in_flight_.empty() ? Duration() : now - tally_.pending_since));
}

std::vector<int32_t> RequestTable::process_set_ids() const {
  std::vector<int32_t> ids;
  ids.reserve(sets_.size());
  for (const auto& [id, set] : sets_) ids.push_back(id);
  return ids;
}

}  // namespace hvdrun::runtime
