#include "launcher/stall/mismatch_check.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "base/text.h"
#include "launcher/stall/diagnosis.h"

namespace hvdrun::launcher::stall {
namespace {

using protocol::Collective;
using protocol::GroupCalls;

constexpr int64_t kLargestSequence = int64_t{1} << 60;

struct Payload {
  uint64_t elements = 0;
  std::set<std::string_view> types;

  bool operator==(const Payload&) const = default;
};

/// The back ends send flat buffers, so shapes do not matter, nor does the type of an empty tensor.
Payload payload_of(const Collective& call) {
  Payload payload;
  for (size_t i = 0; i < call.input_shapes.size(); ++i) {
    uint64_t count = 1;
    for (const int64_t extent : call.input_shapes[i]) count *= static_cast<uint64_t>(extent);
    payload.elements += count;
    if (count > 0) payload.types.insert(call.input_types[i]);
  }
  return payload;
}

/// Whether `bytes` may be `other` viewed as bytes, which is right for a call that only copies.
bool is_byte_view(const Payload& bytes, const Payload& other) {
  static const std::map<std::string_view, uint64_t> kSizes = {
      {"Bool", 1},     {"Byte", 1}, {"Char", 1},  {"Short", 2}, {"Half", 2},
      {"BFloat16", 2}, {"Int", 4},  {"Float", 4}, {"Long", 8},  {"Double", 8}};
  if (!bytes.types.contains("Byte") && !bytes.types.contains("Char")) return false;
  if (bytes.types.size() > 1 || other.types.size() > 1) return true;
  if (other.types.empty()) return false;
  const auto size = kSizes.find(*other.types.begin());
  return size == kSizes.end() || bytes.elements == other.elements * size->second;
}

/// For two calls of the same operation.
bool conflict(const Collective& a, const Collective& b) {
  if (a.input_shapes.empty() || b.input_shapes.empty()) return false;
  if (a.input_shapes == b.input_shapes && a.input_types == b.input_types) return false;
  const Payload one = payload_of(a);
  const Payload other = payload_of(b);
  if (one == other) return false;
  return contains(a.operation, "reduce") || !(is_byte_view(one, other) || is_byte_view(other, one));
}

int64_t end_of(const GroupCalls& report) { return report.first + std::ssize(report.order); }

/// Null unless the report has a finished call with this number.
const Collective* finished_call(const GroupCalls& report, int64_t sequence) {
  if (sequence < report.first || sequence >= end_of(report)) return nullptr;
  const int32_t index = report.order[sequence - report.first];
  return index >= 0 && report.calls[index].finished ? &report.calls[index] : nullptr;
}

bool has_counterpart(const Collective& call, const GroupCalls& report) {
  return std::ranges::any_of(report.calls, [&](const Collective& other) {
    return other.operation == call.operation && !conflict(call, other);
  });
}

/// The first collective on which two members certainly differ.
///
/// A correct program can shift one member's numbers: a call that the back end refuses takes a
/// number, and never finishes. So the comparison stops at any sign of a shift. If a shift may have
/// happened unseen, only a call that the other member has not made under any number counts.
std::optional<int64_t> first_conflict(const GroupCalls& a, const GroupCalls& b) {
  const bool numbers_agree =
      a.has_ended && b.has_ended ? end_of(a) == end_of(b) : a.is_unbroken && b.is_unbroken;
  std::optional<int64_t> found;
  const int64_t end = std::min(end_of(a), end_of(b));
  for (int64_t sequence = std::max(a.first, b.first); sequence < end; ++sequence) {
    const Collective* const one = finished_call(a, sequence);
    const Collective* const other = finished_call(b, sequence);
    if (!one && !other) continue;
    if (!one || !other) break;
    if (one->operation != other->operation) return std::nullopt;
    if (found || !conflict(*one, *other)) continue;
    if (numbers_agree || !has_counterpart(*one, b) || !has_counterpart(*other, a)) found = sequence;
  }
  return found;
}

bool is_well_formed(const GroupCalls& report) {
  const auto has_types = [](const Collective& call) {
    return call.input_types.size() == call.input_shapes.size();
  };
  const auto is_in_range = [&](int32_t index) { return index < std::ssize(report.calls); };
  return report.first >= 0 && report.first < kLargestSequence &&
         std::ranges::all_of(report.calls, has_types) &&
         std::ranges::all_of(report.order, is_in_range);
}

}  // namespace

void MismatchCheck::add(int rank, GroupCalls calls) {
  if (!is_well_formed(calls)) throw wire::Malformed();
  const GroupKey key{calls.world, calls.name, calls.ranks};
  std::map<int, GroupCalls>& members = reports_[key];
  const auto own = members.insert_or_assign(rank, std::move(calls)).first;

  // If all neighbours agree then all members do, so a large job needs no more comparisons.
  const auto previous = own == members.begin() ? members.end() : std::prev(own);
  for (const auto neighbour : {previous, std::next(own)}) {
    if (finding_ || neighbour == members.end()) continue;
    if (const auto sequence = first_conflict(own->second, neighbour->second)) {
      finding_ = {key, *sequence};
    }
  }
  if (!finding_ || finding_->group != key) return;
  for (const auto& [member, report] : members) {
    const Collective* const call = finished_call(report, finding_->sequence);
    if (!call) continue;
    finding_->by_rank.try_emplace(member, *call).first->second.sequence = finding_->sequence;
  }
}

std::string MismatchCheck::report(const Inspection& ranks) const {
  const Finding& finding = finding_.value();
  const protocol::GroupProgress group{std::get<1>(finding.group), std::get<2>(finding.group)};
  Divergence divergence{&group};
  std::vector<Divergence::Variant>& variants = divergence.variants;
  for (const auto& member : finding.by_rank) {
    const Collective& call = member.second;
    const auto same = std::ranges::find_if(variants, [&](const Divergence::Variant& variant) {
      return variant.collective->operation == call.operation &&
             payload_of(*variant.collective) == payload_of(call);
    });
    Divergence::Variant& variant = same != variants.end() ? *same : variants.emplace_back();
    if (variant.ranks.empty()) variant.collective = &call;
    variant.ranks.push_back(member.first);
  }
  std::ranges::sort(variants, {}, [](const Divergence::Variant& variant) {
    return std::pair(variant.ranks.size(), variant.ranks.front());
  });
  return describe_proven_mismatch(divergence, ranks);
}

}  // namespace hvdrun::launcher::stall
