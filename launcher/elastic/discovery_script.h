#pragma once

#include <functional>
#include <memory>
#include <string>

#include "discovery/hostfile/host_list.h"
#include "launcher/spec/elastic_options.h"
#include "launcher/transport/carrier/child.h"

namespace hvdrun::elastic {

/// Runs the discovery script again and again, a second apart. Each run goes through the shell, so a
/// script that was replaced meanwhile, as in a ConfigMap, is found anew. Loop thread only.
class DiscoveryScript {
 public:
  /// One of them is called after each run. Neither may destroy this object.
  struct Callbacks {
    std::function<void(discovery::HostList)> listed;
    std::function<void(const std::string& why)> failed;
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
};

/// What one run lists. Throws InputError if it fails or lists nothing.
discovery::HostList discover_once(const Options& options);

}  // namespace hvdrun::elastic
