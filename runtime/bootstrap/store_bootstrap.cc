#include "base/format.h"
#include "rendezvous_server/client.h"
#include "runtime/bootstrap/bootstrap.h"
#include "runtime/ops/failure.h"

namespace hvdrun::runtime {
namespace {

class StoreBootstrap : public Bootstrap {
 public:
  StoreBootstrap(rendezvous::Client store, Meeting meeting)
      : store_(std::move(store)), meeting_(std::move(meeting)) {}

  std::string meet(const std::string& invitation, const Patience& patience) override {
    const auto& [scope, rank, size, only, limit] = meeting_;
    if (rank != 0) {
      if (!limit) store_.put(scope, std::to_string(rank), "");
      return wait("invitation", 0, limit ? patience.at_most(*limit) : patience);
    }
    for (int other = 1; other < size && !limit; ++other) {
      wait(std::to_string(other), other, patience);
    }
    store_.put(scope, "invitation", invitation);
    return invitation;
  }

 private:
  std::string wait(const std::string& key, int writer, const Patience& patience) const {
    const auto blame = [&](Failure::Kind kind, int culprit, std::string text) {
      return FailureError({kind, {culprit}, meeting_.rank, 0, std::move(text)});
    };
    const auto gives_up = [&] {
      if (Clock::now() >= patience.deadline) {
        throw blame(Failure::Kind::kStalled, writer,
                    sformat("rank {} kept the others waiting in init", writer));
      }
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

std::unique_ptr<Bootstrap> make_store_bootstrap(std::string address, int port, Meeting meeting) {
  return std::make_unique<StoreBootstrap>(rendezvous::Client(std::move(address), port),
                                          std::move(meeting));
}

}  // namespace hvdrun::runtime
