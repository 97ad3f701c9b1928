#include "launcher/job/arrival_routes.h"

#include <algorithm>

#include "base/text.h"

namespace hvdrun::launcher {

using rendezvous::Status;
using rendezvous::Store;

Store::Answers ArrivalRoutes::handle(int front, const rendezvous::Request& request,
                                     const HostsByRank& hosts_by_rank) {
  const auto answer = [&](Status status, std::string body) {
    return Store::Answers{{front, {request.id, status, std::move(body)}}};
  };
  if (request.key == contract::kHostsKey) return answer(Status::kOk, wire::encode(hosts_by_rank()));
  const std::vector<std::string> parts = split_at(request.key, ':');
  const auto number = parts.size() >= 2 ? parse_integer(parts[1]) : std::nullopt;
  if (!number || parts.size() > 3) return answer(Status::kBadRequest, "there is no such route");
  if (parts.size() == 2) return answer(Status::kOk, wire::encode(list_arrivals(parts[0], *number)));

  if (const std::string* token = store_.find(parts[0], parts[1]))
    return answer(Status::kOk, *token);
  Store::Answers answers = store_.announce(parts[0], parts[1], parts[2]);
  store_.preset(parts[0], parts[1], parts[2]);
  answers.push_back(answer(Status::kOk, parts[2]).front());
  return answers;
}

contract::ArrivalList ArrivalRoutes::list_arrivals(const std::string& scope, int64_t warning) {
  contract::ArrivalList arrivals;
  for (const std::string& key : store_.keys(scope)) {
    if (const auto rank = parse_integer(key))
      arrivals.present.push_back(static_cast<int32_t>(*rank));
  }
  std::ranges::sort(arrivals.present);
  if (warning > 0) {
    int64_t& given = warnings_given_[scope];
    arrivals.gives_warning = warning > given;
    given = std::max(given, warning);
  }
  return arrivals;
}

}  // namespace hvdrun::launcher
