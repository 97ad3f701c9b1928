#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "launcher/transport/ssh/shared_query.h"
#include "launcher/transport/ssh/ssh_program.h"
#include "launcher/transport/ssh/ssh_settings.h"

namespace hvdrun::transport {

/// What the lookups of one route share.
struct SettingsSource {
  const Options& options;
  std::optional<SshProgram> program;
  std::mutex mutex;     ///< Guards `defaults`.
  HostConfig defaults;  ///< The ssh program's defaults; empty until a lookup needs them.
  /// The query that newly started lookups share. Only the loop's thread uses this pointer.
  std::shared_ptr<SharedQuery> query = std::make_shared<SharedQuery>();
};

/// Finds one host's settings and known keys on a separate thread, with `ssh -G` if there is an ssh
/// program. Calls back once from the loop. Destroying the lookup cancels the callback, and kills
/// any ssh that it is running.
class SettingsLookup {
 public:
  SettingsLookup(EventLoop& loop, SettingsSource& source, Destination destination,
                 std::function<void(SshSettings)> found,
                 std::function<void(ConnectFailure)> failed);
  ~SettingsLookup();

 private:
  SshSettings read_files();
  SshSettings ask_program();
  HostConfig host_config();
  HostConfig program_defaults();
  bool leaves_checking_unset();
  HostConfig run_query(const SshProgram::Words& argv, std::string* log = nullptr);

  SettingsSource& source_;
  const Destination destination_;
  const std::shared_ptr<SharedQuery> query_;
  std::stop_source cancelled_;
  EventLoop own_loop_;  ///< Run by `thread_` while it waits for ssh.
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  std::thread thread_;
};

}  // namespace hvdrun::transport
