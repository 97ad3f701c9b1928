#pragma once

#include <functional>
#include <map>
#include <vector>

#include "contract/elastic.h"
#include "launcher/elastic/horovod_workers/registration.h"
#include "launcher/elastic/membership.h"
#include "launcher/protocol/messages.h"

namespace hvdrun::elastic {

/// Serves the rendezvous's elastic routes, our own and Horovod's: requests become events of the
/// Membership, and its actions become replies. No I/O.
class Desk {
 public:
  using Send = std::function<void(int agent, const protocol::ToAgent&)>;

  Desk(Membership& membership, Send send) : membership_(membership), send_(std::move(send)) {}

  /// False if the request is for the store. Throws Error, having replied, if it cannot be read.
  bool handle(int agent, const rendezvous::Request& request, TimePoint now);

  void begin_round(int round);
  void assign(int worker, const discovery::Placement& place, const std::string& address);
  void dismiss(int worker);
  void ask_for_change();
  void end_round(const std::string& reason);
  void complete();
  void forget(int worker);

  /// Tells Horovod's rank 0 of a change, if one is due, and says whether it is. Call it again while
  /// it is: Horovod drops a notice that comes in the middle of a reset.
  bool notify_horovod();

 private:
  struct Caller {
    int agent = 0;
    uint64_t id = 0;
  };

  void handle_own(Caller caller, const rendezvous::Request& request, TimePoint now);
  void handle_horovod(Caller caller, const rendezvous::Request& request, TimePoint now);
  void report(int worker, const contract::Progress& progress, TimePoint now);
  void publish(contract::RoundNews news);
  void reply(Caller caller, std::string body, rendezvous::Status status = rendezvous::Status::kOk);
  void reply_to_all(std::vector<Caller>& callers, const std::string& body);

  Membership& membership_;
  Send send_;
  int round_ = 0;
  contract::RoundNews news_;
  std::map<int, std::pair<Caller, Runtime>> awaiting_place_;  ///< By worker.
  std::vector<Caller> awaiting_news_;
  std::vector<Caller> awaiting_finish_;
  std::map<int, std::pair<int, Registration>> registrations_;  ///< By worker, with its agent.
  int notices_ = 0;
};

}  // namespace hvdrun::elastic
