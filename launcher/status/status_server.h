#pragma once

#include <functional>
#include <list>
#include <map>
#include <optional>

#include "base/event_loop.h"
#include "base/fd.h"
#include "launcher/inspection/inspector.h"
#include "launcher/status/job_status.h"
#include "rendezvous_server/store.h"

namespace hvdrun::launcher {

/// Answers `hvdrun status`. It queries the agents, and also queries, through the rendezvous, the
/// ranks that use our runtime. It does no work until asked. Use it from the loop's thread.
class StatusServer {
 public:
  struct Job {
    std::string program;
    std::function<std::vector<int>(const Inspection&)> stragglers;
    std::function<void(const rendezvous::Store::Answers&)> deliver;
  };

  StatusServer(EventLoop& loop, rendezvous::Store& store, Inspector& inspector, Job job);

 private:
  /// An entry for each rank that has called init, by process. Empty until the rank answers.
  using RuntimeAnswers = std::map<int, std::optional<contract::RankStatus>>;

  struct Client {
    Client(EventLoop& loop, Fd connected)
        : socket(std::move(connected)), watcher(loop, socket.get()), timer(loop) {}
    Fd socket;
    FdWatcher watcher;
    Timer timer;
    /// How many of the inspections and the query to the runtimes are still pending.
    int open_parts = 0;
    /// CPU use is computed from these two inspections. A request for stacks fills only `later`.
    Inspection earlier;
    Inspection later;
    RuntimeAnswers answers;
    std::string unsent;
  };
  using ClientRef = std::list<Client>::iterator;

  void accept();
  void read_request(ClientRef client);
  void inspect(ClientRef client, Inspector::Depth depth, Inspection Client::* result);
  void ask_runtimes(int tries_left);
  void end_part(ClientRef client);
  [[nodiscard]] JobStatus gather(const Client& client) const;
  void reply(ClientRef client);

  EventLoop& loop_;
  rendezvous::Store& store_;
  Inspector& inspector_;
  Job job_;
  TimePoint started_ = Clock::now();
  Fd listener_;
  std::optional<FdWatcher> accepting_;
  Timer timer_;
  uint64_t question_ = 0;
  std::list<Client> clients_;
  std::vector<ClientRef> awaiting_runtimes_;
};

}  // namespace hvdrun::launcher
