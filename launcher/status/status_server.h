#pragma once

#include <functional>
#include <list>
#include <optional>

#include "base/event_loop.h"
#include "base/fd.h"
#include "launcher/inspection/inspector.h"
#include "launcher/status/job_status.h"
#include "rendezvous_server/store.h"

namespace hvdrun::launcher {

/// Answers `hvdrun status` by asking the ranks through the rendezvous. It costs nothing until
/// asked. Use it from the loop's thread.
class StatusServer {
 public:
  struct Job {
    std::string program;
    std::function<std::vector<int>(const Inspection&)> stragglers;
    std::function<void(const rendezvous::Store::Answers&)> deliver;
  };

  StatusServer(EventLoop& loop, rendezvous::Store& store, Inspector& inspector, Job job);

 private:
  struct Client {
    Client(EventLoop& loop, Fd connected)
        : socket(std::move(connected)), watcher(loop, socket.get()) {}
    Fd socket;
    FdWatcher watcher;
    std::string unsent;
  };

  void accept();
  void ask(int tries_left);
  [[nodiscard]] JobStatus gather() const;
  void reply(std::list<Client>::iterator client);

  EventLoop& loop_;
  rendezvous::Store& store_;
  Inspector& inspector_;
  Job job_;
  TimePoint started_ = Clock::now();
  Fd listener_;
  std::optional<FdWatcher> accepting_;
  Timer timer_;
  uint64_t question_ = 0;
  std::list<Client> waiting_;
  std::list<Client> replying_;
};

}  // namespace hvdrun::launcher
