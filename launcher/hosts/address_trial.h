#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "base/event_loop.h"
#include "launcher/hosts/address_choice.h"
#include "launcher/protocol/messages.h"

namespace hvdrun::launcher {

/// The time limit of a trial, long enough for TCP's third SYN retransmission.
inline constexpr Duration kTrialLimit = std::chrono::seconds(8);

/// Has a set of agents connect to each other's addresses, until the AddressChoice succeeds or
/// cannot succeed. The HostPool runs it, on the loop's thread.
class AddressTrial {
 public:
  struct Participant {
    int agent = 0;
    std::string token;  ///< The agent sends this on each connection, to identify itself.
    uint16_t port = 0;  ///< 0 until its agent listens.
  };
  using Send = std::function<void(int agent, const protocol::ToAgent&)>;

  /// `participants` are the hosts of `choice`, in order. Connection attempts are numbered from
  /// `first_call`, which tells their results from those of other trials. `limit` restarts at each
  /// successful connection, so a big job needs no longer limit. `ended` may destroy this object.
  AddressTrial(EventLoop& loop, std::vector<Participant> participants, AddressChoice choice,
               int first_call, Duration limit, Send send, EventLoop::Callback ended);

  // These three ignore events of other trials, and never call `ended` synchronously.
  void listening(int agent, uint16_t port);
  void answered(int agent, const protocol::Dialed& answer);
  void lose(int agent);

  [[nodiscard]] const AddressChoice& choice() const { return choice_; }
  /// An agent of this trial that failed or never opened its port, if there is any.
  [[nodiscard]] std::optional<int> lost_agent() const;
  /// Describes the pairs of hosts whose failed connections prevent a choice.
  [[nodiscard]] std::vector<std::string> describe_blocked() const;

 private:
  void call_all();
  void decide();

  std::vector<Participant> participants_;
  std::map<int, int> position_of_;  ///< By agent.
  AddressChoice choice_;
  int first_call_;
  Duration limit_;
  Send send_;
  EventLoop::Callback ended_;
  size_t not_listening_ = 0;
  std::optional<int> lost_;
  AddressChoice::WaitLimit wait_limit_ = AddressChoice::WaitLimit::kWait;
  bool decision_due_ = false;
  Timer wait_timer_;
  Timer decision_timer_;
  Timer limit_timer_;
};

}  // namespace hvdrun::launcher
