// Any stream ends a channel, and each message that decodes comes back the same when encoded again.
// Ranks that report the same collectives are never found to differ.

#include <sys/socket.h>

#include "base/fd.h"
#include "launcher/protocol/channel.h"
#include "launcher/protocol/messages.h"
#include "launcher/stall/mismatch_check.h"
#include "target.h"

using namespace hvdrun;
using protocol::Channel;

namespace {

template <typename Message>
void receive_all(std::string_view input) {
  static EventLoop loop;
  auto [ours, theirs] = make_socket_pair();
  write_all(theirs.get(), input.substr(0, size_t{64} << 10));
  ::shutdown(theirs.get(), SHUT_WR);
  const auto decode = [](std::string_view frame) {
    const std::string again = wire::encode(wire::decode<Message>(frame));
    HVDRUN_CHECK(wire::encode(wire::decode<Message>(again)) == again);
  };
  const Channel channel(loop, ours.get(), ours.get(), {decode, [](Channel::End) { loop.stop(); }});
  loop.run();
}

void compare_calls(std::string_view input) try {
  const launcher::Inspection ranks(3, {.host = "node1"});
  launcher::stall::MismatchCheck in_turn;
  int rank = 0;
  for (const auto& calls : wire::decode<std::vector<protocol::GroupCalls>>(input)) {
    launcher::stall::MismatchCheck twins;
    twins.add(0, calls);
    twins.add(1, calls);
    HVDRUN_CHECK(!twins.has_found());
    in_turn.add(rank++ % 3, calls);
  }
  if (in_turn.has_found()) HVDRUN_CHECK(in_turn.report(ranks).starts_with("the ranks differed"));
} catch (const wire::Malformed&) {
  return;
}

}  // namespace

void fuzz(std::string_view input) {
  receive_all<protocol::ToAgent>(input);
  receive_all<protocol::ToLauncher>(input);
  compare_calls(input);
}
