#include "runtime/agreement/disagreement.h"

#include "base/format.h"

namespace hvdrun::runtime {

std::string disagreement_text(const std::string& aspect,
                              std::map<std::string, Members> ranks_by_text, const Roster& roster) {
  constexpr size_t kMostShown = 6;
  if (ranks_by_text.size() < 2) return "";
  std::map<Members, std::string> in_rank_order;
  for (auto& [text, ranks] : ranks_by_text) in_rank_order.emplace(std::move(ranks), text);
  std::string list;
  size_t shown = 0;
  for (const auto& [ranks, text] : in_rank_order) {
    if (shown++ == kMostShown) {
      list += sformat("; and {} more", in_rank_order.size() - kMostShown);
      break;
    }
    list += sformat("{}{} from {}", list.empty() ? "" : "; ", text, roster.describe(ranks));
  }
  return sformat("the ranks disagree on {}: {}", aspect, list);
}

}  // namespace hvdrun::runtime
