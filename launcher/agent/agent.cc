#include "launcher/agent/agent.h"

#include <unistd.h>

#include <csignal>

#include "base/fd.h"
#include "base/format.h"
#include "contract/variables.h"
#include "launcher/agent/mpi/lifeline.h"
#include "launcher/agent/processes/descendants.h"
#include "launcher/agent/processes/error_file.h"
#include "launcher/agent/processes/keeper.h"
#include "launcher/protocol/signal_name.h"
#include "launcher/protocol/sync/fingerprint.h"

namespace hvdrun::agent {
namespace {

// How long a result of an address trial is held back, so that several are sent together.
constexpr auto kWaitForMoreAnswers = std::chrono::milliseconds(10);

}  // namespace

Agent::Agent(int read_fd, int write_fd, int keeper_fd, Scratch& scratch)
    : scratch_(scratch),
      channel_(loop_, read_fd, write_fd,
               {.frame =
                    [this](std::string_view frame) {
                      auto message = wire::decode<protocol::ToAgent>(frame);
                      try {
                        std::visit([this](auto& held) { handle(held); }, message);
                      } catch (const Error& error) {
                        give_up(error.what());
                      }
                    },
                .ended =
                    [this](protocol::Channel::End how) {
                      // A launcher that was only suspended reads this reason later.
                      if (how == protocol::Channel::End::kSilent) {
                        write_all(STDERR_FILENO,
                                  sformat("its agent heard nothing from the launcher for {:g} s\n",
                                          setup_.silence_seconds));
                      }
                      processes_.discard_output();
                      processes_.release_helpers();
                      if (sync_) sync_->cancel();
                      stop_by_itself();
                    }}),
      processes_(loop_, sender(), [this](std::vector<int> left) { finish(std::move(left)); }),
      keeper_(loop_, keeper_fd),
      signals_(loop_, {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2},
               [this](int signal) { on_signal(signal); }) {
  // The link may be cut before Setup says how long to wait.
  channel_.expect_heartbeats(std::chrono::seconds(30));
  set_nonblocking(keeper_fd);
  keeper_.on_readable([this, keeper_fd] { hear_from_keeper(keeper_fd); });
}

void Agent::run() {
  for (;;) {
    try {
      return loop_.run();
    } catch (const Error& error) {
      give_up(error.what());
    }
  }
}

void Agent::handle(protocol::Setup& message) {
  setup_ = std::move(message);
  if (setup_.elastic) processes_.sweep_after_failures();
  channel_.expect_heartbeats(from_seconds(setup_.silence_seconds));
  host_ = enter_host_environment(setup_);
  host_.variables.erase(kCopyVariable);  // It may be inherited from an enclosing job.
  if (!setup_.syncs) return start_probe();
  sync_.emplace(loop_, sender(), host_.variables, [this](FolderSync::JobDirectory place) {
    setup_.directory = std::move(place.directory);
    sync_copy_ = std::move(place.copy);
    host_.variables = std::move(place.variables);
    if (!stopping_) start_probe();
  });
}

void Agent::handle(const protocol::SyncFrame& message) {
  if (sync_) sync_->receive(message);
}

void Agent::handle(const protocol::ReadScripts&) {
  if (stopping_) return;
  script_reading_.emplace(
      loop_, [this] { return wire::encode(sync::fingerprints(setup_.scripts, directory_)); },
      [this](const std::string& answer) {
        if (answer.empty()) throw Error("its scripts could not be read");
        send(protocol::ScriptsRead{wire::decode<std::vector<std::string>>(answer)});
      });
}

void Agent::start_probe() {
  probe_.emplace(loop_, setup_, host_, [this](protocol::HostReport report) {
    reported_host_ = true;
    directory_ = report.directory;
    report.scratch_directory = scratch_.path();
    report.sync_copy = sync_copy_;
    send(report);
  });
}

void Agent::handle(const protocol::Listen& message) {
  address_check_.reset();
  if (spawned_ > 0 && message.ports) {
    // The ranks may not have opened their ports yet: up to two each, and two for the whole job.
    const int needed = std::min(2 * spawned_ + 3, protocol::PortCounts::kMost);
    if (count_free_ports(*message.ports).reusable < needed) {
      address_check_.emplace(loop_, sender());
      return;
    }
  }
  address_check_.emplace(loop_, message.ports, message.token, sender());
}

void Agent::handle(const protocol::Dial& message) {
  if (address_check_) address_check_->dial(message);
  if (!setup_.ports) return;
  if (!firewall_watch_) firewall_watch_.emplace(loop_, *setup_.ports, sender());
  firewall_watch_->add_peer(message.address, message.port);
}

void Agent::handle(const protocol::Spawn& message) {
  has_spawned_ = true;
  if (stopping_) return;
  // An elastic job keeps listening, since hosts that join later connect to this port.
  if (!setup_.elastic) address_check_.reset();
  ++spawned_;
  // Three pipes and a connection to the rendezvous, and up to four pipes for each of two standbys.
  descriptor_count_ += message.standby ? 12 : 4;
  reserve_descriptors(descriptor_count_);
  if (message.needs_scratch) scratch_.create_with_memory();
  SpawnOptions options{.command = message.command,
                       .environment = environment_for(message),
                       .directory = directory_,
                       .cpus = message.cpus};
  if (!message.id.is_rank()) return processes_.start(message, options);
  standbys_.start_rank(message, std::move(options));
}

void Agent::handle(const protocol::CheckHealth& message) {
  if (stopping_) return;
  health_check_.emplace(loop_, message, in_job_folder(host_.variables), directory_, sender());
}

protocol::Environment Agent::in_job_folder(protocol::Environment variables) const {
  variables["PWD"] = directory_;
  if (!setup_.launcher_id.empty()) variables[protocol::kLauncherVariable] = setup_.launcher_id;
  return variables;
}

protocol::Environment Agent::environment_for(const protocol::Spawn& request) {
  protocol::Environment environment = in_job_folder(process_variables(host_, request));
  add_error_file(scratch_, request.id, environment);
  if (!rendezvous_) rendezvous_.emplace(loop_, sender());
  environment[contract::kRendezvousAddressVariable] = rendezvous::HttpFront::kAddress;
  environment[contract::kRendezvousPortVariable] = std::to_string(rendezvous_->port());
  if (request.id.is_rank() && add_python_hook(scratch_, environment)) debuggers_.listen();
  return environment;
}

void Agent::handle(const protocol::Credit& message) {
  processes_.add_credit(message.id, message.bytes);
}

void Agent::handle(const protocol::Input& message) { processes_.give_input(message.bytes); }

void Agent::handle(const protocol::Signal& message) {
  warnings_.arrived(message.number, WarningSignals::Source::kLauncher, setup_.batch_job);
}

void Agent::handle(const protocol::Suspend& message) {
  channel_.expect_heartbeats(from_seconds(message.suspended ? 0 : setup_.silence_seconds));
  signal_descendants(message.suspended ? SIGSTOP : SIGCONT);
}

void Agent::handle(const protocol::Stop& message) {
  if (message.signal == SIGKILL && sync_ && sync_->is_wrapping_up()) return sync_->cancel();
  if (!message.stay) decide_to_leave();
  // The launcher's grace time replaces any deadline that the agent has set by itself.
  if (!std::exchange(ordered_to_stop_, true)) processes_.reopen_deadline();
  stop(message.signal, message.grace_seconds);
}

void Agent::handle(const protocol::ReleaseHelpers&) { processes_.release_helpers(); }

void Agent::handle(const rendezvous::Reply& message) {
  if (rendezvous_) rendezvous_->reply(message);
}

void Agent::on_signal(int signal) {
  if (signal == SIGUSR1 || signal == SIGUSR2) {
    return warnings_.arrived(signal, WarningSignals::Source::kBroadcast, setup_.batch_job);
  }
  if (signal != SIGTERM) return give_up("its agent got " + protocol::signal_name(signal));
  got_sigterm_ = true;
  on_sigterm();
}

void Agent::hear_from_keeper(int fd) {
  SignalReport news;
  const ssize_t count = ::read(fd, &news, sizeof news);
  if (count < 0) return;
  if (count == 0) {
    keeper_.on_readable(nullptr);
    return give_up("its agent's keeper process was killed");
  }
  if (news.signal != SIGTERM)
    return warnings_.arrived(news.signal, WarningSignals::Source::kParent, setup_.batch_job);
  keeper_got_sigterm_ |= !news.relayed;
  on_sigterm();
}

void Agent::on_sigterm() {
  send(protocol::Preempted{});
  // If the agent and its keeper both got SIGTERM, the scheduler is signalling the whole job.
  if (!setup_.batch_job || !got_sigterm_ || !keeper_got_sigterm_) return;
  shield_mpi_ranks();
  processes_.assume_terminated();
}

void Agent::send(const protocol::ToLauncher& message) {
  const auto* exit = std::get_if<protocol::Exit>(&message);
  if (exit && exit->status() != 0 && scratch_.exists()) mpi::keep_slots(scratch_.path());
  if (std::holds_alternative<protocol::Dialed>(message) && address_check_ &&
      address_check_->is_calling()) {
    return channel_.send_within(wire::encode(message), kWaitForMoreAnswers);
  }
  channel_.send(wire::encode(message));
}

Send Agent::sender() {
  return [this](const protocol::ToLauncher& message) { send(message); };
}

void Agent::stop(int signal, double grace_seconds) {
  stopping_ = true;
  // Cancel these first: stopping kills their processes, which must not count as a host fault.
  probe_.reset();
  script_reading_.reset();
  health_check_.reset();
  shield_mpi_ranks();
  processes_.stop(signal, from_seconds(grace_seconds));
}

void Agent::shield_mpi_ranks() {
  if (mpi_shield_.empty() && scratch_.exists()) mpi_shield_ = mpi::shield_ranks(scratch_.path());
}

void Agent::decide_to_leave() {
  leaving_ = true;
  standbys_.dismiss();
}

void Agent::stop_by_itself() {
  decide_to_leave();
  if (!stopping_) stop(SIGTERM, setup_.grace_seconds);
}

void Agent::give_up(const std::string& reason) {
  if (!leaving_) send(protocol::Fault{reason});
  stop_by_itself();
}

void Agent::finish(std::vector<int> survivors) {
  if (!leaving_) {
    prepare_next_attempt();
    return send(
        protocol::Cleared{std::move(survivors), find_free_ports(kPortsForRanks, setup_.ports)});
  }
  scratch_.remove();
  if (!sync_ || !has_spawned_) return leave(std::move(survivors));
  sync_->wrap_up([this, survivors = std::move(survivors)] { leave(survivors); });
}

void Agent::leave(std::vector<int> survivors) {
  send(protocol::Finished{std::move(survivors)});
  channel_.when_flushed([this] { loop_.stop(); });
}

void Agent::prepare_next_attempt() {
  stopping_ = ordered_to_stop_ = got_sigterm_ = keeper_got_sigterm_ = false;
  mpi_shield_.clear();
  processes_.reset();
  standbys_.end_attempt();
  scratch_.clear(kHookFolderName);  // A standby may still be loading the hook.
  descriptor_count_ = 0;
  spawned_ = 0;
  warnings_.forget();
  address_check_.reset();
  rendezvous_.reset();
  if (!reported_host_) start_probe();
}

}  // namespace hvdrun::agent
