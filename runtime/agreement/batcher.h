#pragma once

#include <vector>

#include "runtime/agreement/decision.h"
#include "runtime/agreement/output.h"

namespace hvdrun::runtime {

/// Fuses one process set's agreed operations without a timer: while the members are busy with a
/// batch, what is agreed meanwhile gathers here, and goes out together when they are done.
class Batcher {
 public:
  Batcher(int32_t process_set, const Members& members, size_t fusion_bytes,
          CoordinatorOutput& output)
      : process_set_(process_set),
        members_(members),
        fusion_bytes_(fusion_bytes),
        output_(output) {}

  void add(Decision decision);
  void on_batch_done();
  /// Sends all that is held, whether or not the members are busy.
  void flush();

 private:
  void send(std::span<Decision> decisions, bool report);

  int32_t process_set_;
  const Members& members_;
  size_t fusion_bytes_;
  CoordinatorOutput& output_;
  std::vector<Decision> held_;
  int in_flight_ = 0;
};

}  // namespace hvdrun::runtime
