#include "runtime/api/job_plan.h"

#include <algorithm>
#include <numeric>

#include "rendezvous_server/client.h"
#include "runtime/bootstrap/key_agreement.h"
#include "runtime/bootstrap/mpi_arrivals.h"
#include "runtime/control/addresses.h"
#include "runtime/network/mpi/mpi_network.h"

namespace hvdrun::runtime::job {
namespace {

/// A launcher that does not answer must not keep an error from the program.
constexpr std::chrono::seconds kReportLimit(2);

Launched to_vector(const hvdrun_ranks& list) {
  return list.count > 0 ? Launched(list.ranks, list.ranks + list.count) : Launched();
}

Launched all_launched(const Starter& starter) {
  Launched all(starter.size);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

/// Without a rendezvous, the others can only connect to the host that their starter has named.
void require_first_host(const Starter& starter) try {
  if (!starter.position || starter.position->local_rank != starter.rank)
    listen_tcp(starter.host, {0});
} catch (const Error&) {
  throw InputError(sformat(
      "under torchrun or srun, the first rank given to init must run on {}, but rank {} does not\n"
      "  Use process sets, or start the job with hvdrun.",
      starter.host, starter.rank));
}

}  // namespace

Plan::Plan(const hvdrun_init_options& options) : launched(to_vector(options.members)) {
  if (starter.worker && (!launched.empty() || options.mpi_comm != nullptr)) {
    throw InputError("an elastic job cannot be narrowed to some of its ranks; use process sets");
  }
}

void Plan::start_mpi(const WaitLimit& wait_limit) {
  // For the reports of a wait in MPI_Init, before which MPI itself cannot be asked.
  if (starter.mpi_place) starter.rank = starter.mpi_place->rank;
  Plan world = *this;
  world.launched = all_launched(starter);
  const auto report = [reporter = world.make_reporter()](const Failure& failure) {
    reporter->report(failure);
  };
  try {
    mpi = &MpiLibrary::start(settings.mpi_threads, make_mpi_watch(settings, starter, report),
                             wait_limit);
  } catch (const FailureError&) {
    throw;
  } catch (const Error& error) {
    if (!starter.mpi_place) throw;
    throw Error(explain_need_for_mpi(*starter.mpi_place, error.what()));
  }
  const int world_rank = mpi->calls().world_rank();
  const int world_size = mpi->calls().world_size();
  if (starter.mpi_place) require_mpi_agrees(*starter.mpi_place, world_rank, world_size);
  if (starter.rank == world_rank && starter.size == world_size) return;
  if (starter.size > 1) {
    throw Error(
        sformat("this is rank {} of {}, but MPI says rank {} of {}\n  Start the job with "
                "--mpi, and with the mpirun that belongs to this MPI library.",
                starter.rank, starter.size, world_rank, world_size));
  }
  // Only MPI knows these ranks, so they meet through it.
  starter.kind = Starter::Kind::kMpi;
  starter.rank = world_rank;
  starter.size = world_size;
  mpi->set_watch(make_mpi_watch(settings, starter, [](const Failure& /*failure*/) {}));
}

void Plan::choose_ranks(const hvdrun_init_options& options, const WaitLimit& wait_limit) {
  if (starter.kind == Starter::Kind::kMpi || starter.data_through_mpi ||
      options.mpi_comm != nullptr) {
    start_mpi(wait_limit);
    if (options.mpi_comm != nullptr) launched = mpi->calls().world_ranks_of(options.mpi_comm);
  }
  const Launched all = all_launched(starter);
  if (launched.empty()) launched = all;
  whole_job = launched == all;
  const Members sorted = checked_members(launched, starter.size);
  if (index_in(sorted, starter.rank) < 0) {
    throw InputError(sformat("rank {} called init for a job of ranks {} only", starter.rank,
                             ranks_text(sorted)));
  }
  rank = static_cast<int>(std::find(launched.begin(), launched.end(), starter.rank) -
                          launched.begin());
}

void Plan::take_place(const contract::Assignment& place) {
  rank = place.rank;
  round = place.round;
  settings.elastic = true;
  launched.resize(place.size);
  std::iota(launched.begin(), launched.end(), 0);
  starter.position = {place.local_rank, place.local_size, place.cross_rank, place.cross_size};
  if (!place.address.empty()) settings.address = place.address;
  if (!variable("HVDRUN_RECORD_DIR")) settings.record_folder.clear();  // Losses are routine.
}

std::shared_ptr<FailureReporter> Plan::make_reporter() const {
  if (!has_own_launcher()) return std::make_shared<FailureReporter>();
  const rendezvous::Client launcher(starter.host, starter.port);
  const std::string key = std::to_string(starter.worker.value_or(starter.rank));
  return std::make_shared<FailureReporter>(
      [launcher, key, launched = launched, round = round](std::optional<Failure> failure) {
        if (!failure) return launcher.remove(contract::kFailureScope, key, kReportLimit);
        for (int32_t& culprit : failure->culprits) culprit = launched.at(culprit);
        std::ranges::sort(failure->culprits);
        failure->witness = launched.at(failure->witness);
        failure->round = round;
        launcher.put(contract::kFailureScope, key, wire::encode(*failure), kReportLimit);
      });
}

bool Plan::on_one_host() const {
  if (!starter.position) return starter.one_host;
  return starter.position->local_size == (round > 0 ? size() : starter.size);
}

ConnectedEngine Plan::connect(int meeting, const WaitLimit& wait_limit) const {
  Access access{.one_host = on_one_host()};
  std::unique_ptr<Bootstrap> bootstrap;
  NetworkFactory network;
  MpiComm comm{};
  std::optional<MpiLibrary::BackgroundProgress> until_all_have_connected;
  if (mpi != nullptr) {
    comm = mpi->create_comm(launched, wait_limit);
    until_all_have_connected.emplace(*mpi, comm);
  }
  if (starter.data_through_mpi) {
    network = [this, comm](PeerOptions options, PeerMessenger& post) {
      return std::make_unique<MpiNetwork>(*mpi, comm, std::move(options), post);
    };
  }
  if (mpi != nullptr && !has_own_launcher()) {
    access.key.bytes = agree_on_key(rank, size(), [&](int peer, const std::string& bytes) {
      return mpi->swap(bytes, peer, comm, wait_limit);
    });
    bootstrap = make_mpi_bootstrap(*mpi, comm);
  } else if (starter.kind == Starter::Kind::kRendezvous) {
    // Anyone on the network can read and write the store of Horovod's launcher.
    if (!has_own_launcher() && size() > 1) {
      // The port tells jobs apart, unless each host has a relay with a port of its own.
      const int port = is_loopback(starter.host) && !access.one_host ? 0 : starter.port;
      access.key = SharedKey::of_user(sformat("{}/{}", port, meeting_scope(launched, meeting)));
    }
    // The workers of the first round get their places as they start, and may be slow to do so.
    bootstrap =
        make_store_bootstrap(starter.host, starter.port,
                             {.scope = meeting_scope(launched, meeting),
                              .rank = rank,
                              .size = size(),
                              .only = whole_job ? Launched() : launched,
                              .limit = round > 1 ? settings.round_change_limit() : std::nullopt,
                              .settings = settings});
  } else {
    if (rank == 0 && starter.rank != 0 && !access.one_host) require_first_host(starter);
    const std::string tag = starter.job_tag + meeting_scope(launched, meeting);
    if (!access.one_host && size() > 1) access.key = SharedKey::of_user(tag);
    bootstrap =
        make_direct_bootstrap({starter.host, starter.port, tag, rank, size()}, access, settings);
  }
  Connection connection = connect_ranks(*bootstrap, rank, size(), settings, wait_limit, access);
  const size_t local_rank = connection.roster.position_of(rank).local_rank;
  const std::vector<int>& cores = settings.thread_affinity;
  const auto core = local_rank < cores.size() ? std::optional(cores[local_rank]) : std::nullopt;
  std::string secret = connection.peer_options.secret;
  return {std::make_shared<Engine>(std::move(connection), network, core), std::move(secret)};
}

std::vector<Members> process_sets_of(const hvdrun_init_options& options, int size) {
  std::vector<Members> sets;
  for (int i = 0; i < options.process_set_count; ++i) {
    Members members = checked_members(to_vector(options.process_sets[i]), size);
    if (std::ssize(members) == size || std::find(sets.begin(), sets.end(), members) != sets.end()) {
      throw InputError(sformat("ranks {} are given as a process set twice{}", ranks_text(members),
                               std::ssize(members) == size ? ": they are the global set" : ""));
    }
    sets.push_back(std::move(members));
  }
  return sets;
}

std::vector<Members> elastic_process_sets_of(const hvdrun_init_options& options, int size) {
  std::vector<Members> sets = process_sets_of(options, INT32_MAX);
  for (Members& members : sets) std::erase_if(members, [&](int rank) { return rank >= size; });
  return sets;
}

}  // namespace hvdrun::runtime::job
