#pragma once

#include <map>
#include <vector>

#include "contract/elastic.h"
#include "launcher/elastic/membership/membership.h"
#include "launcher/job/policy.h"

namespace hvdrun::elastic {

/// Serves the routes of contract/elastic.h. Requests become events of the Membership, and replies
/// are added to `out`. No I/O.
class ElasticRoutes {
 public:
  ElasticRoutes(Membership& membership, launcher::Actions& out)
      : membership_(membership), out_(out) {}

  /// Throws Error if the request cannot be read.
  void handle(const launcher::event::Asked& asked, TimePoint now);
  /// Answers the worker's pending request for a placement, if it came through these routes.
  void assign(int worker, const contract::Assignment& assignment);
  void forget(int worker) { awaiting_place_.erase(worker); }

  void begin_round() { news_ = {}; }
  void ask_for_change() { publish({contract::RoundState::kChanging}); }
  void end_round(const std::string& reason, bool ranks_go_on);
  void complete() { reply_to_all(awaiting_finish_, contract::kAllFinished); }

 private:
  struct Caller {
    int agent = 0;
    uint64_t id = 0;
  };

  void publish(contract::RoundNews news);
  void reply(Caller caller, std::string body);
  void reply_to_all(std::vector<Caller>& callers, const std::string& body);

  Membership& membership_;
  launcher::Actions& out_;
  contract::RoundNews news_;
  std::map<int, Caller> awaiting_place_;  ///< By worker.
  std::vector<Caller> awaiting_news_;
  std::vector<Caller> awaiting_finish_;
};

}  // namespace hvdrun::elastic
