#include "base/format.h"
#include "contract/variables.h"
#include "rendezvous_server/client.h"
#include "runtime/bootstrap/arrival_watch.h"
#include "runtime/bootstrap/bootstrap.h"
#include "runtime/ops/failure.h"

namespace hvdrun::runtime {
namespace {

/// Tells this process from the earlier programs of its rank.
const std::string& process_token() {
  static const std::string token = std::to_string(Clock::now().time_since_epoch().count());
  return token;
}

class StoreBootstrap : public Bootstrap {
 public:
  StoreBootstrap(rendezvous::Client store, Meeting meeting)
      : store_(std::move(store)), meeting_(std::move(meeting)) {}

  std::string meet(const std::string& invitation, const Patience& patience) override {
    const auto& limit = meeting_.limit;
    if (!limit) arrive(patience);
    ArrivalWatch watch(store_, meeting_, patience.interrupted);
    if (meeting_.rank != 0) {
      return wait("invitation", 0, limit ? patience.at_most(*limit) : patience, watch);
    }
    for (int other = 1; other < meeting_.size && !limit; ++other) {
      wait(std::to_string(other), other, patience, watch);
    }
    store_.put(meeting_.scope, "invitation", invitation, std::nullopt, patience.interrupted);
    return invitation;
  }

 private:
  /// A wrapper may run several programs in turn as one rank, and each counts its meetings from the
  /// start. So a program moves on to the first scope that no earlier one has used.
  void arrive(const Patience& patience) {
    const std::string key = std::to_string(meeting_.rank);
    const std::string first = meeting_.scope;
    for (int program = 1;; ++program) {
      const auto token = store_.get(meeting_.scope, key, std::nullopt, patience.interrupted);
      if (!token || token == process_token()) break;
      meeting_.scope = sformat("{}_{}", first, program);
    }
    store_.put(meeting_.scope, key, process_token(), std::nullopt, patience.interrupted);
  }

  std::string wait(const std::string& key, int writer, const Patience& patience,
                   ArrivalWatch& watch) const {
    const auto blame = [&](Failure::Kind kind, int culprit, std::string text) {
      return FailureError({kind, {culprit}, meeting_.rank, 0, std::move(text)});
    };
    const auto gives_up = [&] {
      if (Clock::now() >= patience.deadline) {
        throw blame(Failure::Kind::kStalled, writer,
                    sformat("rank {} kept the others waiting in init", writer));
      }
      watch.check();
      return patience.interrupted && patience.interrupted();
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
