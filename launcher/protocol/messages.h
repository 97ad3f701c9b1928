#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/wire.h"
#include "device_probe/visibility.h"
#include "launcher/protocol/breakpoints.h"
#include "launcher/protocol/environment.h"
#include "launcher/protocol/host_report.h"
#include "launcher/protocol/limits.h"
#include "launcher/protocol/port_range.h"
#include "launcher/protocol/process_id.h"
#include "launcher/protocol/snapshot.h"
#include "rendezvous_server/message.h"

/// What the launcher and an agent tell each other. Both ends are the same build.
namespace hvdrun::protocol {

/// The first message. The agent answers with a HostReport or a Fault.
struct Setup {
  std::string program;  ///< The program for the agent to look up; may be empty.
  EnvironmentLayers environment;
  /// Program names, and the path that each must resolve to on the host as it does on the launcher.
  /// See launcher::environment_programs().
  std::map<std::string, std::string> environment_programs;
  std::optional<Limits> limits;  ///< Unset if the agent has inherited the launcher's limits.
  std::string directory;         ///< A leading ~ stands for the home folder on the host.
  std::optional<PortRange> ports;
  double grace_seconds = 0;  ///< Applies when the agent stops the ranks without a Stop.
  /// The heartbeat timeout. With 0, only the end of the stream means that the launcher is gone.
  double silence_seconds = 0;
  double probe_seconds = 0;
  bool probe_libraries = false;
  /// If not empty, the agent first ends the processes that other launcher containers started.
  std::string launcher_id;
  /// Workers and hosts come and go while the job runs.
  bool elastic = false;
  /// The job runs under a batch scheduler, which may send SIGTERM to each of its processes.
  bool batch_job = false;
  /// The command's scripts, for HostReport::scripts.
  std::vector<std::string> scripts;
  /// --sync is on: SyncFrames follow, and the host is probed once it has the launcher's folder.
  bool syncs = false;
  HVDRUN_WIRE_FIELDS(program, environment, environment_programs, limits, directory, ports,
                     grace_seconds, silence_seconds, probe_seconds, probe_libraries, launcher_id,
                     elastic, batch_job, scripts, syncs)
};

/// Asks the agent to listen, and to send `token` to whoever connects. It answers with Listening.
struct Listen {
  std::string token;
  std::optional<PortRange> ports;  ///< If unset, the kernel chooses the port.
  HVDRUN_WIRE_FIELDS(token, ports)
};

struct Listening {
  uint16_t port = 0;
  HVDRUN_WIRE_FIELDS(port)
};

/// Asks the agent to connect to another agent's address and expect `token`. It answers with Dialed,
/// which echoes `host` and `candidate`. No answer comes while the connection hangs.
struct Dial {
  int host = 0;
  int candidate = 0;
  std::string address;
  uint16_t port = 0;
  std::string token;
  HVDRUN_WIRE_FIELDS(host, candidate, address, port, token)
};

struct Dialed {
  int host = 0;
  int candidate = 0;
  std::string error;  ///< Empty if the expected host answered.
  HVDRUN_WIRE_FIELDS(host, candidate, error)
};

/// Starts a process. If the program cannot be run, the process says why on its stderr and exits.
struct Spawn {
  ProcessId id;
  std::vector<std::string> command;
  device_probe::VariableChanges variables;
  Environment defaults;   ///< Used where neither the host nor the user set the name.
  std::vector<int> cpus;  ///< Empty for no binding.
  std::vector<std::string> direct_addresses;  ///< The job's addresses, which bypass any proxy.
  bool takes_input = false;
  bool needs_scratch = false;  ///< Creates HostReport::scratch_directory first.
  uint32_t output_window = 0;  ///< How many output bytes may be unacknowledged. See Credit.
  /// Also start a standby: a second process that does this rank's slow imports and then waits to
  /// become the rank in the next attempt.
  bool standby = false;
  HVDRUN_WIRE_FIELDS(id, command, variables, defaults, cpus, direct_addresses, takes_input,
                     needs_scratch, output_window, standby)
};

enum class Stream : uint8_t { kStdout, kStderr };

struct Output {
  ProcessId id;
  Stream stream = Stream::kStdout;
  std::string bytes;
  HVDRUN_WIRE_FIELDS(id, stream, bytes)
};

/// Acknowledges that the launcher has written out `bytes` of a process's output, so the agent may
/// send that many more. A slow reader thus blocks the rank, never the stream that also carries
/// signals and heartbeats.
struct Credit {
  ProcessId id;
  uint32_t bytes = 0;
  HVDRUN_WIRE_FIELDS(id, bytes)
};

/// Data for the stdin of the process that takes input. Empty `bytes` means end-of-file. The
/// launcher waits for InputTaken before it sends the next Input.
struct Input {
  std::string bytes;
  HVDRUN_WIRE_FIELDS(bytes)
};

struct InputTaken {
  HVDRUN_WIRE_FIELDS()
};

/// Sent after all the output that the process itself wrote. For a rank that was told to stop, it is
/// sent once all of the rank's processes have ended.
struct Exit {
  ProcessId id;
  int code = 0;
  int signal = 0;        ///< The signal that ended the process, or 0.
  bool stopped = false;  ///< The agent had told the process to stop.
  bool out_of_memory = false;
  std::string stderr_tail;
  /// The exception that a failed rank left in its TORCHELASTIC_ERROR_FILE, with the traceback.
  std::string recorded_error;

  [[nodiscard]] int status() const { return signal != 0 ? 128 + signal : code; }
  HVDRUN_WIRE_FIELDS(id, code, signal, stopped, out_of_memory, stderr_tail, recorded_error)
};

/// Signals each rank's program, but not its wrappers or children, which may not expect the signal.
struct Signal {
  int number = 0;
  HVDRUN_WIRE_FIELDS(number)
};

/// Suspends or resumes the job, as for Ctrl-Z. While it is suspended, the ranks are stopped with
/// SIGSTOP and the agent expects no heartbeats.
struct Suspend {
  bool suspended = false;
  HVDRUN_WIRE_FIELDS(suspended)
};

/// Sends `signal` to the ranks, and kills what is left after the grace time. The agent answers with
/// Finished and exits. A later Stop does not signal the ranks again: it can only extend the
/// deadline, or kill at once if its signal is SIGKILL.
struct Stop {
  int signal = 0;
  double grace_seconds = 0;
  /// Another attempt may follow, so the agent answers with Cleared and keeps running. A later Stop
  /// without `stay` makes the agent exit.
  bool stay = false;
  HVDRUN_WIRE_FIELDS(signal, grace_seconds, stay)
};

/// Says that no rank is left on any host. Until this message a stopping agent keeps its helpers
/// running, since the loss of one MPI daemon would end other hosts' ranks before their grace time
/// is over.
struct ReleaseHelpers {
  HVDRUN_WIRE_FIELDS()
};

struct Finished {
  std::vector<int> survivors;  ///< Processes that even SIGKILL did not end.
  HVDRUN_WIRE_FIELDS(survivors)
};

/// No process of the last attempt is left on the host, and all of that attempt's messages have been
/// sent.
struct Cleared {
  std::vector<int> survivors;        ///< As in Finished.
  std::vector<uint16_t> free_ports;  ///< They replace those of the HostReport.
  HVDRUN_WIRE_FIELDS(survivors, free_ports)
};

/// Runs a shell command in the ranks' folder and environment, while no rank runs. The agent
/// answers with HealthChecked.
struct CheckHealth {
  std::string command;
  double limit_seconds = 0;
  HVDRUN_WIRE_FIELDS(command, limit_seconds)
};

struct HealthChecked {
  int code = 0;
  int signal = 0;  ///< Not 0 if a signal ended the command.
  bool timed_out = false;
  std::string output;  ///< The tail of the command's stdout and stderr.
  HVDRUN_WIRE_FIELDS(code, signal, timed_out, output)
};

/// Asks what the host's running ranks are doing. The agent answers with Inspected, within about
/// kInspectionTime whatever state they are in.
struct Inspect {
  uint64_t question = 0;
  /// Also collect every thread's stack and the latest collectives, which costs the ranks some time.
  bool thorough = false;
  HVDRUN_WIRE_FIELDS(question, thorough)
};

struct Inspected {
  uint64_t question = 0;
  std::vector<RankSnapshot> snapshots;
  HVDRUN_WIRE_FIELDS(question, snapshots)
};

/// The agent cannot go on, and is stopping its ranks.
struct Fault {
  std::string message;
  HVDRUN_WIRE_FIELDS(message)
};

/// A firewall blocks a process of the job from connecting to a port of another host that lies
/// outside --port-range.
struct Blocked {
  std::string process;
  std::string address;
  int port = 0;
  /// The kernel chose that port, as it does for a collective library's listener.
  bool ephemeral = false;
  HVDRUN_WIRE_FIELDS(process, address, port, ephemeral)
};

/// Kills one process and what it has started.
struct Kill {
  ProcessId id;
  HVDRUN_WIRE_FIELDS(id)
};

/// Asks the agent to send `bytes` to the port on which a Horovod worker of its host listens.
struct Notice {
  uint16_t port = 0;
  std::string bytes;
  HVDRUN_WIRE_FIELDS(port, bytes)
};

/// The agent got SIGTERM, so its host is about to be taken away. Its ranks keep running until a
/// Stop.
struct Preempted {
  HVDRUN_WIRE_FIELDS()
};

/// Carries one message of sync/messages.h, in either direction.
struct SyncFrame {
  std::string bytes;
  HVDRUN_WIRE_FIELDS(bytes)
};

/// Asks for fresh fingerprints of Setup::scripts, while no rank runs. The agent answers with
/// ScriptsRead.
struct ReadScripts {
  HVDRUN_WIRE_FIELDS()
};

struct ScriptsRead {
  std::vector<std::string> scripts;  ///< They replace those of the HostReport.
  HVDRUN_WIRE_FIELDS(scripts)
};

using ToAgent = std::variant<Setup, Listen, Dial, Spawn, Credit, Input, Signal, Suspend, Stop,
                             ReleaseHelpers, rendezvous::Reply, Kill, Notice, CheckHealth, Inspect,
                             ToDebugger, Debugging, SyncFrame, ReadScripts>;
using ToLauncher = std::variant<HostReport, Listening, Dialed, Output, InputTaken, Exit, Finished,
                                Fault, rendezvous::Request, Preempted, Blocked, Cleared,
                                HealthChecked, Inspected, FromDebugger, SyncFrame, ScriptsRead>;

}  // namespace hvdrun::protocol
