#pragma once

#include <memory>
#include <vector>

#include "contract/elastic.h"
#include "runtime/bootstrap/starter.h"
#include "runtime/engine/engine.h"
#include "runtime/network/mpi/mpi_library.h"

namespace hvdrun::runtime::job {

/// For each rank of the job, the rank number that the process was launched with.
using Launched = std::vector<int32_t>;

struct ConnectedEngine {
  std::shared_ptr<Engine> engine;
  std::string secret;  ///< Known only to the ranks of this engine.
};

/// Everything that init determines before it connects to the other ranks.
struct Plan {
  /// Throws InputError.
  explicit Plan(const hvdrun_init_options& options);

  /// Determines which of the launched ranks make up the job. If the job uses MPI, this initialises
  /// MPI, which waits for all launched ranks. Throws Error or Interrupted.
  void choose_ranks(const hvdrun_init_options& options, const WaitLimit& wait_limit);

  void take_place(const contract::Assignment& place);
  [[nodiscard]] int size() const { return static_cast<int>(launched.size()); }

  /// Connects to the ranks that pass the same `meeting` number. Throws Error or Interrupted.
  [[nodiscard]] ConnectedEngine connect(int meeting, const WaitLimit& wait_limit) const;

  [[nodiscard]] bool has_own_launcher() const { return starter.is_hvdrun(); }
  /// Returns a reporter that labels failures with this plan's launched ranks and current round.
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
  void start_mpi(const WaitLimit& wait_limit);
};

/// Returns the process sets in `options`. Throws Error unless they are distinct sets of the job's
/// ranks.
std::vector<Members> process_sets_of(const hvdrun_init_options& options, int size);

/// Like process_sets_of(), but drops ranks beyond `size`. Each set keeps its id at any job size,
/// and so may be empty or equal to another set.
std::vector<Members> elastic_process_sets_of(const hvdrun_init_options& options, int size);

}  // namespace hvdrun::runtime::job
