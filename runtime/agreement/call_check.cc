#include "runtime/agreement/call_check.h"

#include <algorithm>
#include <map>

#include "base/format.h"
#include "base/text.h"
#include "runtime/agreement/checked_at.h"
#include "runtime/agreement/disagreement.h"

namespace hvdrun::runtime {
namespace {

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

const ContextCall& call_of(const Submit& submit) {
  if (!submit.call) throw wire::Malformed();
  return *submit.call;
}

std::string shapes_text(const ContextCall& call) {
  std::vector<std::string> texts;
  texts.reserve(call.shapes.size());
  for (const Shape& shape : call.shapes) texts.push_back(shape_text(shape));
  return join(texts, " ");
}

bool shapes_fit(const std::vector<Submit>& submitted) {
  const std::vector<Shape>& first = call_of(submitted.front()).shapes;
  for (const Submit& submit : submitted) {
    if (call_of(submit).shapes.size() != first.size()) return false;
  }
  for (size_t i = 0; i < first.size(); ++i) {
    // A flat tensor fits any other, so the ranks are compared with one that is not flat.
    const Shape* model = &first[i];
    for (const Submit& submit : submitted) {
      const Shape& shape = call_of(submit).shapes[i];
      if (shape == *model) continue;
      if (!hold_alike(*model, shape)) return false;
      if (squeezed(shape).size() > 1) model = &shape;
    }
  }
  return true;
}

std::string compare_splits(const std::vector<Submit>& submitted, const Members& members,
                           const Roster& roster) {
  for (size_t to = 0; to < members.size(); ++to) {
    const std::vector<int64_t>& expected = call_of(submitted[to]).receive_splits;
    for (size_t from = 0; from < expected.size(); ++from) {
      const int64_t sent = checked_at(checked_at(submitted, from).splits, to);
      if (sent == expected[from]) continue;
      return sformat("{} sends {} elements to {}, which expects {}",
                     roster.describe({members[from]}), sent, roster.describe({members[to]}),
                     expected[from]);
    }
  }
  return "";
}

}  // namespace

bool hold_alike(const Shape& first, const Shape& second) {
  const TensorInfo a{.shape = squeezed(first)};
  const TensorInfo b{.shape = squeezed(second)};
  return a.elements() == b.elements() &&
         (a.shape.size() <= 1 || b.shape.size() <= 1 || a.elements() == 0 || a.shape == b.shape);
}

std::string compare_calls(const std::vector<Submit>& submitted, const Members& members,
                          const Roster& roster) {
  const auto disagreement = [&](const char* aspect, const auto& describe) {
    std::map<std::string, Members> ranks_by_text;
    for (size_t i = 0; i < members.size(); ++i)
      ranks_by_text[describe(call_of(submitted[i]))].push_back(members[i]);
    return disagreement_text(aspect, std::move(ranks_by_text), roster);
  };
  const Submit& first = submitted.front();
  bool same_kind = true;
  for (const Submit& submit : submitted) {
    if (call_of(submit).label != call_of(first).label)
      return disagreement("the call", [](const ContextCall& call) { return call.label; });
    same_kind = same_kind && submit.signature.kind == first.signature.kind;
  }
  if (!same_kind) return "";
  if (first.signature.kind == HVDRUN_ALLTOALL) return compare_splits(submitted, members, roster);
  return shapes_fit(submitted) ? "" : disagreement("the shape", shapes_text);
}

std::string call_sites_text(const std::vector<Submit>& submitted, const Members& ranks,
                            const Roster& roster) {
  constexpr size_t kMostLines = 6;
  std::vector<std::pair<std::string, Members>> lines;
  for (size_t i = 0; i < submitted.size(); ++i) {
    const std::optional<ContextCall>& call = submitted[i].call;
    if (!call || call->site.empty()) continue;
    std::string text = sformat("{}, at {}", call->label, call->site);
    auto line = std::ranges::find(lines, text, &std::pair<std::string, Members>::first);
    if (line == lines.end()) {
      if (lines.size() == kMostLines) continue;
      line = lines.emplace(line, std::move(text), Members());
    }
    line->second.push_back(ranks[i]);
  }
  std::string text;
  for (const auto& [call, callers] : lines)
    text += sformat("\n  {} called {}", roster.describe(callers), call);
  return text;
}

}  // namespace hvdrun::runtime
