#include "launcher/job/roll_calls.h"

#include <algorithm>

#include "base/text.h"
#include "contract/roll_call.h"

namespace hvdrun::launcher {

rendezvous::Reply RollCalls::answer(const rendezvous::Request& request,
                                    const std::vector<std::string>& hosts_by_rank) {
  using rendezvous::Status;
  if (request.key == contract::kHostsKey) {
    return {request.id, Status::kOk, wire::encode(hosts_by_rank)};
  }
  const std::vector<std::string> parts = split_at(request.key, '/');
  const auto warning = parts.size() == 2 ? parse_integer(parts[1]) : std::nullopt;
  if (!warning) return {request.id, Status::kBadRequest, "there is no such route"};

  contract::RollCall roll;
  for (const std::string& key : store_.keys(parts[0])) {
    if (const auto rank = parse_integer(key)) roll.present.push_back(static_cast<int32_t>(*rank));
  }
  std::ranges::sort(roll.present);
  if (*warning > 0) {
    int64_t& given = warnings_given_[parts[0]];
    roll.gives_warning = *warning > given;
    given = std::max(given, *warning);
  }
  return {request.id, Status::kOk, wire::encode(roll)};
}

}  // namespace hvdrun::launcher
