#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "base/event_loop.h"
#include "launcher/hosts/address_choice.h"
#include "launcher/protocol/messages.h"

namespace hvdrun::launcher {

/// Enough for TCP's third retry.
inline constexpr Duration kTrialLimit = std::chrono::seconds(8);

/// Has some agents call each other's addresses, until an AddressChoice can be made or cannot be.
/// The HostPool runs it, on the loop's thread.
class AddressTrial {
 public:
  struct Party {
    int agent = 0;
    std::string token;  ///< What its agent greets callers with.
    uint16_t port = 0;  ///< 0 until its agent listens.
  };
  using Send = std::function<void(int agent, const protocol::ToAgent&)>;

  /// The parties are the hosts of `choice`, in order. Calls are numbered from `first_call`, which
  /// tells their answers from those of other trials. `limit` counts from the last call that got
  /// through, so that a big job needs no bigger one. `ended` may destroy this object.
  AddressTrial(EventLoop& loop, std::vector<Party> parties, AddressChoice choice, int first_call,
               Duration limit, Send send, EventLoop::Callback ended);

  // These ignore what concerns other trials, and never call `ended` themselves.
  void listening(int agent, uint16_t port);
  void answered(int agent, const protocol::Dialed& answer);
  void lose(int agent);

  [[nodiscard]] const AddressChoice& choice() const { return choice_; }
  /// A party that failed, or never opened its port.
  [[nodiscard]] std::optional<int> lost_agent() const;
  /// A line for each pair that is in the way of a choice.
  [[nodiscard]] std::vector<std::string> describe_blocked() const;

 private:
  void call_all();
  void decide();

  std::vector<Party> parties_;
  std::map<int, int> position_of_;  ///< By agent.
  AddressChoice choice_;
  int first_call_;
  Duration limit_;
  Send send_;
  EventLoop::Callback ended_;
  size_t not_listening_ = 0;
  std::optional<int> lost_;
  AddressChoice::Patience patience_ = AddressChoice::Patience::kWait;
  bool decision_due_ = false;
  Timer patience_timer_;
  Timer decision_timer_;
  Timer limit_timer_;
};

}  // namespace hvdrun::launcher
