#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>

#include "discovery/hostfile/host_list.h"
#include "launcher/spec/elastic_options.h"
#include "launcher/transport/carrier/child.h"

namespace hvdrun::elastic {

/// Runs the discovery script repeatedly, a second apart. Each run goes through the shell, so it
/// picks up a script that was replaced meanwhile, as in a ConfigMap. Use it from the loop's thread.
class DiscoveryScript {
 public:
  /// Neither callback may destroy this object. If the script's first run fails, StartFailure is
  /// thrown out of the event loop.
  struct Callbacks {
    std::function<void(const std::vector<discovery::Host>&)> listed;
    /// Warnings, each given once.
    std::function<void(const std::string&)> announce;
  };

  DiscoveryScript(EventLoop& loop, const Options& options, Callbacks callbacks);
  ~DiscoveryScript();

 private:
  void run();
  bool read_output();
  void exited(int status);
  void end_run();
  void fail(const std::string& why);

  EventLoop& loop_;
  const Options& options_;
  Callbacks callbacks_;
  Timer timer_;
  std::unique_ptr<transport::Child> child_;
  std::unique_ptr<FdWatcher> watcher_;
  std::string output_;
  bool has_listed_ = false;
  std::string last_failure_;
  std::set<std::string> warnings_;
};

/// Runs the script once and returns its hosts. Throws StartFailure if the script fails, and
/// InputError if it lists no host.
discovery::HostList discover_once(const Options& options);

}  // namespace hvdrun::elastic
