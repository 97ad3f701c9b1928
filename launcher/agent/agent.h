#pragma once

#include <memory>
#include <optional>

#include "launcher/agent/debug/debug_relay.h"
#include "launcher/agent/hook/python_hook.h"
#include "launcher/agent/inspection/rank_inspector.h"
#include "launcher/agent/network/address_check.h"
#include "launcher/agent/network/firewall_watch.h"
#include "launcher/agent/network/worker_notifier.h"
#include "launcher/agent/probe/probe.h"
#include "launcher/agent/processes/health_check.h"
#include "launcher/agent/processes/process_table.h"
#include "launcher/agent/processes/scratch.h"
#include "launcher/agent/processes/warning_signals.h"
#include "launcher/agent/standby/standbys.h"
#include "launcher/agent/sync/folder_sync.h"
#include "launcher/protocol/channel.h"
#include "rendezvous_server/http_front.h"

namespace hvdrun::agent {

/// Carries out the launcher's requests on one host, and ends the job there if the launcher is gone.
class Agent {
 public:
  /// The caller keeps ownership of the descriptors. For `keeper_fd`, see run_with_keeper().
  Agent(int read_fd, int write_fd, int keeper_fd, Scratch& scratch);

  /// Returns once the agent has stopped and no descendant process is left.
  void run();

 private:
  void handle(protocol::Setup& message);
  void handle(const protocol::Listen& message);
  void handle(const protocol::Dial& message);
  void handle(const protocol::Spawn& message);
  void handle(const protocol::Credit& message);
  void handle(const protocol::Input& message);
  void handle(const protocol::Signal& message);
  void handle(const protocol::Suspend& message);
  void handle(const protocol::Stop& message);
  void handle(const protocol::ReleaseHelpers& message);
  void handle(const rendezvous::Reply& message);
  void handle(const protocol::Kill& message) { processes_.kill(message.id); }
  void handle(const protocol::Notice& message) { worker_notifier_.deliver(message); }
  void handle(const protocol::CheckHealth& message);
  void handle(const protocol::Inspect& message) { inspector_.inspect(message, processes_.ranks()); }
  void handle(const protocol::ToDebugger& message) { debuggers_.handle(message); }
  void handle(const protocol::Debugging& message) { debuggers_.handle(message); }
  void handle(const protocol::SyncFrame& message);
  void handle(const protocol::ReadScripts& message);
  void on_signal(int signal);
  void hear_from_keeper(int fd);
  void on_sigterm();

  void send(const protocol::ToLauncher& message);
  Send sender();
  void start_probe();
  protocol::Environment in_job_folder(protocol::Environment variables) const;
  protocol::Environment environment_for(const protocol::Spawn& request);
  void stop(int signal, double grace_seconds);
  void shield_mpi_ranks();
  void decide_to_leave();
  void stop_by_itself();
  void give_up(const std::string& reason);
  void finish(std::vector<int> survivors);
  void leave(std::vector<int> survivors);
  void prepare_next_attempt();

  EventLoop loop_;
  Scratch& scratch_;
  protocol::Channel channel_;
  ProcessTable processes_;
  Standbys standbys_{loop_, processes_, hook_standby_folder(scratch_), sender()};
  WarningSignals warnings_{loop_, [this](int signal) { processes_.warn_ranks(signal); }};
  FdWatcher keeper_;
  SignalWatcher signals_;
  /// The agent exits once its processes have ended, instead of waiting for another attempt.
  bool leaving_ = false;

  /// The fields in this group are reset for each attempt.
  bool stopping_ = false;
  bool ordered_to_stop_ = false;
  bool got_sigterm_ = false;
  bool keeper_got_sigterm_ = false;
  std::vector<Fd> mpi_shield_;

  protocol::Setup setup_;
  HostEnvironment host_;
  std::string directory_;
  std::optional<FolderSync> sync_;
  std::string sync_copy_;
  bool has_spawned_ = false;  ///< Not reset between attempts.
  std::optional<Probe> probe_;
  std::optional<ForkedCall> script_reading_;
  bool reported_host_ = false;
  std::optional<HealthCheck> health_check_;
  std::optional<AddressCheck> address_check_;
  std::optional<FirewallWatch> firewall_watch_;
  std::optional<rendezvous::HttpFront> rendezvous_;
  WorkerNotifier worker_notifier_{loop_};
  RankInspector inspector_{loop_, hook_socket_folder(scratch_), sender()};
  DebugRelay debuggers_{loop_, scratch_, processes_, sender()};
  size_t descriptor_count_ = 0;
  int spawned_ = 0;  ///< How many processes this attempt has started.
};

}  // namespace hvdrun::agent
