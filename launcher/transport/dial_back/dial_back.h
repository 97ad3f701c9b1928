#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "launcher/transport/carrier/carrier.h"
#include "launcher/transport/carrier/route.h"
#include "launcher/transport/dial_back/dial_back_listener.h"

namespace hvdrun::transport {

class DialBack;

/// A program that runs dial_back_script() on one host, or on several with each report after the
/// host's name. It lives as long as any of its attempts and links.
class Starter {
 public:
  Starter(EventLoop& loop, std::unique_ptr<Carrier> program);
  ~Starter();

  [[nodiscard]] Carrier& program() { return *program_; }

 private:
  friend class DialBack;

  void read();
  void end(const Carrier::Ending& ending);

  std::unique_ptr<Carrier> program_;
  FdWatcher watcher_;
  std::string line_;
  std::map<std::string, DialBack*> waiting_;
  bool has_links_ = false;
};

/// Waits for one host's agent to dial back.
class DialBack : public Request {
 public:
  DialBack(EventLoop& loop, DialBackListener& listener, Duration patience, Outcome outcome);
  ~DialBack() override;

  /// `name` is empty if the starter serves this host alone.
  void await(std::shared_ptr<Starter> starter, std::string name);
  /// Calls back from the loop.
  void fail(const Failure& failure);

 private:
  friend class Starter;

  void handle(const std::string& report);
  void stop_waiting();

  DialBackListener& listener_;
  Outcome outcome_;
  Timer timer_;
  std::shared_ptr<Starter> starter_;
  std::string name_;
  std::string fingerprint_;
};

}  // namespace hvdrun::transport
