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
  std::string program;  ///< To be looked up; may be empty.
  EnvironmentLayers environment;
  /// Names that must lead to these paths on the host too. See launcher::environment_programs().
  std::map<std::string, std::string> environment_programs;
  std::optional<Limits> limits;  ///< Nothing for an agent that has inherited them.
  std::string directory;         ///< A leading ~ stands for the home folder on the host.
  std::optional<PortRange> ports;
  double grace_seconds = 0;    ///< For when the agent stops the ranks by itself.
  double silence_seconds = 0;  ///< 0: only the end of the stream means that the launcher is gone.
  double probe_seconds = 0;
  bool probe_libraries = false;
  /// If set, what was started from any other launcher container is ended first.
  std::string launcher_id;
  /// Workers and hosts come and go while the job runs.
  bool elastic = false;
  /// The job runs under a batch scheduler, which may send SIGTERM to each of its processes.
  bool batch_job = false;
  /// The command's scripts, for HostReport::scripts.
  std::vector<std::string> scripts;
  /// SyncFrames follow, and the host is probed once it has the launcher's folder.
  bool syncs = false;
  HVDRUN_WIRE_FIELDS(program, environment, environment_programs, limits, directory, ports,
                     grace_seconds, silence_seconds, probe_seconds, probe_libraries, launcher_id,
                     elastic, batch_job, scripts, syncs)
};

/// Asks the agent to greet whoever connects with `token`. It answers with Listening.
struct Listen {
  std::string token;
  std::optional<PortRange> ports;  ///< Nothing for a port that the kernel chooses.
  HVDRUN_WIRE_FIELDS(token, ports)
};

struct Listening {
  uint16_t port = 0;
  HVDRUN_WIRE_FIELDS(port)
};

/// Asks the agent to try another's address. It answers with Dialed, unless nothing answers it.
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

/// Starts a process. One that cannot be started says why on its stderr and exits.
struct Spawn {
  ProcessId id;
  std::vector<std::string> command;
  device_probe::VariableChanges variables;
  Environment defaults;   ///< Used where neither the host nor the user set the name.
  std::vector<int> cpus;  ///< Empty for no binding.
  std::vector<std::string> direct_addresses;  ///< The job's own, which no proxy may be asked for.
  bool takes_input = false;
  bool needs_scratch = false;  ///< Creates HostReport::scratch_directory first.
  uint32_t output_window = 0;  ///< How many bytes of output may be on their way. See Credit.
  /// Keep a second process for this rank, which does the slow imports and then waits to be the
  /// rank of the next attempt.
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

/// So many bytes of a process's output have been written out, and as many more may be sent. A slow
/// reader thus blocks the rank, never the stream that also carries signals and heartbeats.
struct Credit {
  ProcessId id;
  uint32_t bytes = 0;
  HVDRUN_WIRE_FIELDS(id, bytes)
};

/// For the process that takes input; empty at the end. The next waits for InputTaken.
struct Input {
  std::string bytes;
  HVDRUN_WIRE_FIELDS(bytes)
};

struct InputTaken {
  HVDRUN_WIRE_FIELDS()
};

/// Follows all the output that the process itself wrote. For a rank that was told to stop, it is
/// sent once all of its processes have ended.
struct Exit {
  ProcessId id;
  int code = 0;
  int signal = 0;        ///< Not 0 if a signal ended it.
  bool stopped = false;  ///< The agent had told it to stop.
  bool out_of_memory = false;
  std::string stderr_tail;
  /// The exception that a failed rank left in its TORCHELASTIC_ERROR_FILE, with the traceback.
  std::string recorded_error;

  [[nodiscard]] int status() const { return signal != 0 ? 128 + signal : code; }
  HVDRUN_WIRE_FIELDS(id, code, signal, stopped, out_of_memory, stderr_tail, recorded_error)
};

/// For each rank's program, not its wrappers or children, which may not expect it.
struct Signal {
  int number = 0;
  HVDRUN_WIRE_FIELDS(number)
};

/// Job control. While suspended, ranks are stopped and the launcher may be silent.
struct Suspend {
  bool suspended = false;
  HVDRUN_WIRE_FIELDS(suspended)
};

/// Sends `signal` to the ranks, and kills what is left after the grace time. The agent answers
/// with Finished and exits. A later Stop signals nobody again: it can only put the deadline off, or
/// kill at once if its signal is SIGKILL.
struct Stop {
  int signal = 0;
  double grace_seconds = 0;
  /// Another attempt may follow, so the agent answers with Cleared and stays. A later Stop without
  /// this ends it.
  bool stay = false;
  HVDRUN_WIRE_FIELDS(signal, grace_seconds, stay)
};

/// No rank is left on any host. Until then a stopping agent keeps its helpers, since the loss of
/// one MPI daemon would end the ranks of other hosts within their grace time.
struct ReleaseHelpers {
  HVDRUN_WIRE_FIELDS()
};

struct Finished {
  std::vector<int> survivors;  ///< Processes that even SIGKILL did not end.
  HVDRUN_WIRE_FIELDS(survivors)
};

/// Nothing of the last attempt runs on the host any more, and all of its messages have been sent.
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
  std::string output;  ///< The end of its stdout and stderr.
  HVDRUN_WIRE_FIELDS(code, signal, timed_out, output)
};

/// Asks what the host's running ranks are doing. The agent answers with Inspected, within about
/// kInspectionTime whatever state they are in.
struct Inspect {
  uint64_t question = 0;
  /// Also every thread's stack and the latest collectives, which costs the ranks some time.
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

/// A firewall keeps a process of the job from a port of another host, outside --port-range.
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

/// Bytes for the port at which a Horovod worker of this host listens.
struct Notice {
  uint16_t port = 0;
  std::string bytes;
  HVDRUN_WIRE_FIELDS(port, bytes)
};

/// The agent got SIGTERM, so its host is about to go. Its ranks run on until a Stop.
struct Preempted {
  HVDRUN_WIRE_FIELDS()
};

/// Carries one message of sync/messages.h, in either direction.
struct SyncFrame {
  std::string bytes;
  HVDRUN_WIRE_FIELDS(bytes)
};

/// Asks what Setup::scripts hold by now, while no rank runs. The agent answers with ScriptsRead.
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
