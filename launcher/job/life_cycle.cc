#include "launcher/job/life_cycle.h"

#include <algorithm>
#include <charconv>
#include <csignal>

namespace hvdrun::launcher {
namespace {

using namespace std::chrono_literals;
using Kind = Incident::Kind;

// How long the real cause of an echo may take to show. Python can need seconds to exit.
constexpr Duration kWaitForNamedRank = 5s;
constexpr Duration kWaitForAnyRank = 2s;

/// What Gloo, NCCL, torch.distributed and Horovod say when another rank has gone.
constexpr std::string_view kLostPeerPhrases[] = {
    "Connection closed by peer", "Connection reset by peer",   "Connection closed by remote peer",
    "remote process exited",     "Horovod has been shut down", "Connection was likely closed"};

void classify(Incident& incident) {
  const protocol::Exit& exit = incident.exit;
  // What was killed had no say in it. Otherwise, mpirun fails whenever a rank does.
  if (exit.status() == 128 + SIGKILL) return;
  incident.echo = !exit.id.is_rank();
  if (incident.echo) return;

  constexpr std::string_view kLostRank = "lost rank ";
  const std::string_view tail = exit.stderr_tail;
  if (const size_t found = tail.rfind(kLostRank); found != std::string_view::npos) {
    int rank = 0;
    if (std::from_chars(tail.data() + found + kLostRank.size(), tail.data() + tail.size(), rank)
            .ec == std::errc()) {
      incident.blames = ProcessId::rank(rank);
    }
  }
  incident.echo = incident.blames || std::ranges::any_of(kLostPeerPhrases, [&](auto phrase) {
                    return tail.find(phrase) != std::string_view::npos;
                  });
}

}  // namespace

LifeCycle::LifeCycle(std::map<ProcessId, int> hosts, Duration grace)
    : hosts_(std::move(hosts)), grace_(grace) {
  for (const auto& [id, host] : hosts_) {
    running_.insert(id);
    live_hosts_.insert(host);
  }
}

LifeCycle::Actions LifeCycle::exited(protocol::Exit exit, TimePoint now) {
  if (running_.erase(exit.id) == 0) return {};
  if (!exit.id.is_rank() && (exit.stopped || stopping())) return decide(now);
  const int status = exit.status();
  const bool as_asked =
      exit.stopped && (status == 128 + SIGTERM || (status == 128 + SIGKILL && !exit.out_of_memory));
  if (as_asked && exit.signal == SIGKILL) killed_.insert(exit.id.index);
  if (status != 0 && !as_asked) {
    Incident& incident = incidents_.emplace_back();
    incident.host = hosts_.at(exit.id);
    incident.exit = std::move(exit);
    classify(incident);
    const int signal = incident.exit.signal;
    // A daemon gives up when mpirun does, which alone knows the code of an MPI_Abort.
    incident.ended_by_mpirun =
        incident.exit.id.is_rank() ? hosts_.contains(kMpirun) && (signal == SIGIO || signal == SIGPIPE)
                              : incident.exit.id != kMpirun && status < 128;
    incident.echo |= incident.ended_by_mpirun;
  }
  return decide(now);
}

LifeCycle::Actions LifeCycle::host_failed(int host, const std::string& reason, TimePoint now) {
  if (std::erase_if(running_, [&](ProcessId id) { return hosts_.at(id) == host; }) == 0) return {};
  if (!incidents_.empty() || !stopping_since_) {
    incidents_.push_back({.kind = Kind::kHostLost, .host = host, .reason = reason});
  }
  return decide(now);
}

LifeCycle::Actions LifeCycle::signalled(int signal, TimePoint now) {
  if (stopping_since_) {
    if (signal != SIGINT || now - *stopping_since_ < kSameKeyPress) return {};
    deadline_ = now + kWaitAfterKill;
    return {StopHosts{SIGKILL}};
  }
  if (incidents_.empty()) incidents_.push_back({.kind = Kind::kSignal, .signal = signal});
  return stop(signal == SIGHUP ? SIGTERM : signal, now);
}

LifeCycle::Actions LifeCycle::output_closed(TimePoint now) {
  if (stopping_since_) return {};
  if (incidents_.empty()) incidents_.push_back({.kind = Kind::kOutputClosed});
  return stop(SIGTERM, now);
}

LifeCycle::Actions LifeCycle::tick(TimePoint now) {
  if (!deadline_ || now < *deadline_) return {};
  if (!stopping_since_) return stop(SIGTERM, now);
  deadline_.reset();
  Actions actions;
  for (const int host : live_hosts_) actions.emplace_back(AbandonHost{host});
  return actions;
}

LifeCycle::Actions LifeCycle::decide(TimePoint now) {
  if (stopping_since_) return {};
  if (incidents_.empty()) return ranks_running() ? Actions{} : stop(SIGTERM, now);
  const Incident& suspect = *follow_blame();
  const bool more_to_learn = suspect.echo && (suspect.blames ? running_.contains(*suspect.blames)
                                                             : ranks_running() && cause()->echo);
  const bool awaits_mpirun = cause()->ended_by_mpirun && running_.contains(kMpirun);
  if (!more_to_learn && !awaits_mpirun) return stop(SIGTERM, now);
  const bool knows_whom = suspect.blames || awaits_mpirun;
  if (!deadline_) deadline_ = now + (knows_whom ? kWaitForNamedRank : kWaitForAnyRank);
  return {};
}

LifeCycle::Actions LifeCycle::stop(int signal, TimePoint now) {
  stopping_since_ = now;
  deadline_ = now + grace_ + kWaitForHosts;
  return {StopHosts{signal}};
}

const Incident* LifeCycle::incident_of(ProcessId id) const {
  const auto host = hosts_.find(id);
  if (host == hosts_.end()) return nullptr;
  const auto found = std::ranges::find_if(incidents_, [&](const Incident& incident) {
    return incident.kind == Kind::kExit
               ? incident.exit.id == id
               : incident.kind == Kind::kHostLost && incident.host == host->second;
  });
  return found != incidents_.end() ? &*found : nullptr;
}

const Incident* LifeCycle::follow_blame() const {
  const Incident* current = &incidents_.front();
  std::set<const Incident*> seen{current};
  while (current->blames) {
    const Incident* next = incident_of(*current->blames);
    if (!next) break;
    // Ranks that blame each other saw the same broken link.
    if (!seen.insert(next).second) return next;
    current = next;
  }
  return current;
}

const Incident* LifeCycle::cause() const {
  if (incidents_.empty()) return nullptr;
  const Incident* suspect = follow_blame();
  if (!suspect->echo) return suspect;
  const auto original = std::ranges::find_if(incidents_, [](const Incident& incident) {
    return !incident.echo && !incident.exit.stopped;
  });
  if (original != incidents_.end()) return &*original;
  if (suspect->ended_by_mpirun && incident_of(kMpirun)) return incident_of(kMpirun);
  return suspect->exit.stopped ? &incidents_.front() : suspect;
}

}  // namespace hvdrun::launcher
