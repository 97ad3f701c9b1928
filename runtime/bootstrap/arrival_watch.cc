#include "runtime/bootstrap/arrival_watch.h"

#include <algorithm>

#include "base/log.h"

namespace hvdrun::runtime {
namespace {

using namespace std::chrono_literals;

// A launcher that does not answer must not put off the stall limit for ever.
constexpr Duration kAnswerLimit = 5s;

}  // namespace

ArrivalWatch::ArrivalWatch(const rendezvous::Client& store, const Meeting& meeting,
                           const std::function<bool()>& interrupted,
                           const ArrivalOptions& arrival_options)
    : store_(store),
      meeting_(meeting),
      interrupted_(interrupted),
      rank_0_is_next_(arrival_options.rank_0_is_next),
      wait_(meeting.settings, meeting.rank, arrival_options.place),
      next_call_(Clock::now() + pause()) {}

/// All ranks together ask the launcher at most 200 times a second.
Duration ArrivalWatch::pause() const { return std::max<Duration>(500ms, meeting_.size * 5ms); }

void ArrivalWatch::check() {
  const bool due = wait_.is_due();
  if (!due && Clock::now() < next_call_) return;
  if (due) ++warnings_;
  bool warns = false;
  try {
    warns = list_arrivals();
  } catch (const Error& error) {
    log(LogLevel::kDebug, "cannot learn which ranks have reached init: {}", error.what());
  }
  next_call_ = Clock::now() + pause();
  if (due) wait_.check(warns);
}

bool ArrivalWatch::list_arrivals() {
  const auto answer = get(contract::kArrivalsScope, sformat("{}:{}", meeting_.scope, warnings_));
  // Reading all keys takes a request for each rank, which is too costly just for `hvdrun status`.
  if (!answer && !wait_.is_due()) return false;
  const auto arrivals = answer ? wire::decode<contract::ArrivalList>(*answer) : read_arrivals();
  Members missing;
  for (int rank = 0; rank < meeting_.size && !meeting_.limit; ++rank) {
    if (index_in(arrivals.present, rank) < 0) missing.push_back(rank);
  }
  if (missing.empty() && rank_0_is_next_ && meeting_.rank != 0) missing = {0};
  wait_.blame(missing, missing.empty() ? "" : describe(missing));
  return arrivals.gives_warning;
}

/// For Horovod's launcher, which cannot list arrivals. The lowest rank that has arrived warns.
contract::ArrivalList ArrivalWatch::read_arrivals() const {
  contract::ArrivalList arrivals;
  for (int rank = 0; rank < meeting_.size; ++rank) {
    if (rank == meeting_.rank || get(meeting_.scope, std::to_string(rank))) {
      arrivals.present.push_back(rank);
    }
  }
  arrivals.gives_warning = arrivals.present.front() == meeting_.rank;
  return arrivals;
}

std::string ArrivalWatch::describe(const Members& ranks) {
  if (hosts_.empty()) {
    const auto answer = get(contract::kArrivalsScope, contract::kHostsKey);
    if (answer) hosts_ = wire::decode<std::vector<std::string>>(*answer);
  }
  Roster roster;
  for (int rank = 0; rank < meeting_.size; ++rank) {
    const int launched = meeting_.only.empty() ? rank : meeting_.only[rank];
    if (launched >= std::ssize(hosts_)) {
      return sformat("rank{} {}", ranks.size() == 1 ? "" : "s", ranks_text(ranks));
    }
    if (roster.host_names.empty() || roster.host_names.back() != hosts_[launched]) {
      roster.host_names.push_back(hosts_[launched]);
    }
    roster.host_of.push_back(static_cast<int32_t>(roster.host_names.size()) - 1);
  }
  return roster.describe(ranks);
}

std::optional<std::string> ArrivalWatch::get(std::string_view scope, std::string_view key) const {
  return store_.get(scope, key, kAnswerLimit, interrupted_);
}

}  // namespace hvdrun::runtime
