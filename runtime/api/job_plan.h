#pragma once

#include <memory>
#include <vector>

#include "contract/elastic.h"
#include "runtime/bootstrap/starter.h"
#include "runtime/engine/engine.h"
#include "runtime/network/mpi/mpi_library.h"

namespace hvdrun::runtime::job {

/// Launched ranks, in the order of their numbers in the job.
using Launched = std::vector<int32_t>;

struct ConnectedEngine {
  std::shared_ptr<Engine> engine;
  std::string secret;  ///< Known only to the ranks that it connects.
};

/// All that init works out before it meets the other ranks.
struct Plan {
  /// Throws InputError.
  explicit Plan(const hvdrun_init_options& options);

  /// Works out which of the launched ranks make up the job. If the job uses MPI, this starts it,
  /// which waits for all launched ranks. Throws Error or Interrupted.
  void choose_ranks(const hvdrun_init_options& options, const Patience& patience);

  void take_place(const contract::Assignment& place);
  [[nodiscard]] int size() const { return static_cast<int>(launched.size()); }

  /// Meets the ranks that give the same number. Throws Error or Interrupted.
  [[nodiscard]] ConnectedEngine connect(int meeting, const Patience& patience) const;

  [[nodiscard]] bool has_own_launcher() const { return starter.is_hvdrun(); }
  /// For the ranks of this plan, in its current round.
  [[nodiscard]] std::shared_ptr<FailureReporter> make_reporter() const;

  /// Whether all ranks are known to run on this host.
  [[nodiscard]] bool on_one_host() const;

  Settings settings = Settings::from_environment();
  Starter starter = Starter::from_environment();
  MpiLibrary* mpi = nullptr;
  Launched launched;
  int rank = 0;
  int round = 0;  ///< 0 in a job that is not elastic
  bool whole_job = false;

 private:
  void start_mpi(const Patience& patience);
};

/// Throws Error if they are no distinct sets of the job's ranks.
std::vector<Members> process_sets_of(const hvdrun_init_options& options, int size);

/// Each set keeps its id whatever the size, and so may be empty or equal another.
std::vector<Members> elastic_process_sets_of(const hvdrun_init_options& options, int size);

}  // namespace hvdrun::runtime::job
