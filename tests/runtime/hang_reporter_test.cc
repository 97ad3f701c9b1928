#include <gtest/gtest.h>

#include "simulated_job.h"

namespace hvdrun::runtime {
namespace {

/// Otherwise the report that confirms a deadlock would lack an inspection, and leave a doubt.
TEST(HangReporter, AProbeStartsAnInspectionBeforeAnOperationIsOverdue) {
  SimulatedJob job(2);
  SimulatedJob::Rank& rank = job[0];
  const auto request = job.submit(0, HVDRUN_ALLREDUCE);

  Inspector::install([](hvdrun_inspection* /*inspection*/) { return 1; });
  rank.hangs.on_message(Probe{1}, request->submitted_at);
  Inspector::install(nullptr);

  const auto is_inspected = [&] {
    return rank.inspector.answer(rank.session.request_table().events()).has_value();
  };
  for (int attempt = 0; attempt < 60 && !is_inspected(); ++attempt) rank.inspector.settle();
  EXPECT_TRUE(is_inspected());
}

}  // namespace
}  // namespace hvdrun::runtime
