#pragma once

#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "launcher/transport/ssh/alike_hosts.h"
#include "launcher/transport/ssh/ssh_settings.h"

namespace hvdrun::transport {

/// One run of `ssh -G`, whose result is reused for all hosts that ssh_config treats alike, since a
/// run costs the launcher more than a login does. Thread-safe.
class SharedQuery {
 public:
  /// Returns true to the first caller, which must run the query and then call publish().
  bool claim();

  /// `log` is what `ssh -G -v` wrote to stderr, which names the files that it read. An empty
  /// `config` stands for a failure.
  void publish(const Destination& destination, const Options& options, HostConfig config,
               const std::string& log);

  /// Waits briefly for publish(). Returns nothing if the host needs a query of its own.
  std::optional<HostConfig> answer_for(const Destination& destination, const std::stop_token& stop);

 private:
  std::mutex mutex_;
  std::condition_variable_any published_;
  std::optional<std::filesystem::file_time_type> claimed_at_;
  TimePoint deadline_;
  bool is_published_ = false;

  // These never change after publish().
  Destination destination_;
  HostConfig config_;
  std::optional<AlikeHosts> alike_;
};

}  // namespace hvdrun::transport
