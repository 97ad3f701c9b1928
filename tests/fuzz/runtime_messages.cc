// The input is a row of messages, each after a byte that says which of three ranks send it. The
// coordinator may refuse one, which ends a job, but must stay within its memory and its ranks.

#include "runtime/engine/coordinator.h"
#include "target.h"

using namespace hvdrun;
using namespace hvdrun::runtime;

namespace {

constexpr int kRanks = 3;

struct Output : CoordinatorOutput {
  void send(int rank, const ToRank& message) override {
    HVDRUN_CHECK(rank >= 0 && rank < kRanks);
    const std::string bytes = wire::encode(message);
    HVDRUN_CHECK(wire::encode(wire::decode<ToRank>(bytes)) == bytes);
  }
  void warn(const std::string& /*text*/) override {}
  bool host_answers(int /*rank*/) override { return true; }
};

void coordinate(std::string_view input, bool has_tree) {
  const Roster roster{{"a", "b"}, {0, 0, 1}};
  Output output;
  Coordinator coordinator(roster, output, has_tree);
  TimePoint now;
  try {
    for (wire::Reader reader(input); !reader.rest().empty();) {
      uint8_t senders = 0;
      ToCoordinator message;
      reader(senders, message);
      for (int rank = 0; rank < kRanks; ++rank) {
        if ((senders >> rank & 1) != 0) coordinator.receive(rank, message, now);
      }
      coordinator.tick(now += std::chrono::seconds(senders >> kRanks));
    }
  } catch (const Error&) {
    return;  // A refusal, which ends the job and names the sender. Any other exception is a bug.
  }
}

}  // namespace

void fuzz(std::string_view input) {
  for (const bool has_tree : {false, true}) coordinate(input, has_tree);
}
