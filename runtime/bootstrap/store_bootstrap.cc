#include <algorithm>
#include <numeric>

#include "base/format.h"
#include "contract/arrivals.h"
#include "contract/variables.h"
#include "rendezvous_server/client.h"
#include "runtime/bootstrap/arrival_watch.h"
#include "runtime/bootstrap/bootstrap.h"
#include "runtime/ops/failure.h"

namespace hvdrun::runtime {
namespace {

/// Distinguishes this process from earlier programs that ran as the same rank.
const std::string& process_token() {
  static const std::string token = std::to_string(Clock::now().time_since_epoch().count());
  return token;
}

class StoreBootstrap : public Bootstrap {
 public:
  StoreBootstrap(rendezvous::Client store, Meeting meeting)
      : store_(std::move(store)), meeting_(std::move(meeting)) {}

  std::string meet(const std::string& invitation, const WaitLimit& wait_limit) override {
    const auto& limit = meeting_.limit;
    if (!limit) arrive(wait_limit);
    ArrivalWatch watch(store_, meeting_, wait_limit.interrupted);
    if (meeting_.rank != 0) {
      return wait("invitation", 0, limit ? wait_limit.at_most(*limit) : wait_limit, watch);
    }
    if (!limit) wait_for_others(wait_limit, watch);
    store_.put(meeting_.scope, "invitation", invitation, std::nullopt, wait_limit.interrupted);
    return invitation;
  }

 private:
  /// A wrapper may run several programs in turn as one rank, and each counts its meetings from the
  /// start. So a program moves on to the first scope that no earlier one has used.
  void arrive(const WaitLimit& wait_limit) {
    const std::string first = meeting_.scope;
    for (int program = 1; !sign_in(wait_limit); ++program) {
      meeting_.scope = sformat("{}_{}", first, program);
    }
  }

  /// Returns false if another program has used this rank's key in the scope.
  bool sign_in(const WaitLimit& wait_limit) {
    const std::string key = std::to_string(meeting_.rank);
    auto token = ask_launcher(sformat("{}:{}", key, process_token()), wait_limit);
    if (!token) token = store_.get(meeting_.scope, key, std::nullopt, wait_limit.interrupted);
    if (token) return token == process_token();
    store_.put(meeting_.scope, key, process_token(), std::nullopt, wait_limit.interrupted);
    return true;
  }

  /// Waits for the lowest missing rank, and then asks who else has come meanwhile. So the number
  /// of round trips after the last arrival does not grow with the job.
  void wait_for_others(const WaitLimit& wait_limit, ArrivalWatch& watch) {
    Members missing(meeting_.size - 1);
    std::iota(missing.begin(), missing.end(), 1);
    while (!missing.empty()) {
      if (const auto answer = missing.size() > 1 ? ask_launcher("0", wait_limit) : std::nullopt) {
        const Members present = wire::decode<contract::ArrivalList>(*answer).present;
        std::erase_if(missing, [&](int rank) { return std::ranges::binary_search(present, rank); });
        if (missing.empty()) return;
      }
      wait(std::to_string(missing.front()), missing.front(), wait_limit, watch);
      missing.erase(missing.begin());
    }
  }

  /// Reads this meeting's `key` in kArrivalsScope. Returns nothing under Horovod's launcher, which
  /// lacks that scope.
  std::optional<std::string> ask_launcher(const std::string& key, const WaitLimit& wait_limit) {
    if (!has_arrival_routes_) return std::nullopt;
    auto answer = store_.get(contract::kArrivalsScope, meeting_.scope + ":" + key, std::nullopt,
                             wait_limit.interrupted);
    has_arrival_routes_ = answer.has_value();
    return answer;
  }

  std::string wait(const std::string& key, int writer, const WaitLimit& wait_limit,
                   ArrivalWatch& watch) const {
    const auto blame = [&](Failure::Kind kind, int culprit, std::string text) {
      return FailureError({kind, {culprit}, meeting_.rank, 0, std::move(text)});
    };
    const auto gives_up = [&] {
      if (Clock::now() >= wait_limit.deadline) {
        throw blame(Failure::Kind::kStalled, writer,
                    sformat("rank {} kept the others waiting in init", writer));
      }
      watch.check();
      return wait_limit.interrupted && wait_limit.interrupted();
    };
    const bool everyone = meeting_.only.empty();
    try {
      return store_.wait(meeting_.scope, key, gives_up,
                         everyone ? "" : std::to_string(meeting_.only[writer]));
    } catch (const rendezvous::WriterGone& gone) {
      throw blame(Failure::Kind::kExiting, everyone ? gone.rank() : writer, gone.what());
    }
  }

  rendezvous::Client store_;
  Meeting meeting_;
  bool has_arrival_routes_ = true;
};

}  // namespace

std::string meeting_scope(const std::vector<int32_t>& launched, int meeting) {
  uint64_t hash = 0;
  for (const int32_t member : launched) hash = hash * 1000003 + member + 1;
  return sformat("{}{:x}_{}", contract::kScopePrefix, hash, meeting);
}

std::unique_ptr<Bootstrap> make_store_bootstrap(std::string address, int port, Meeting meeting) {
  return std::make_unique<StoreBootstrap>(rendezvous::Client(std::move(address), port),
                                          std::move(meeting));
}

}  // namespace hvdrun::runtime
