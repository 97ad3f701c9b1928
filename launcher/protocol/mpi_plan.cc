#include "launcher/protocol/mpi_plan.h"

#include "base/error.h"
#include "base/text.h"

namespace hvdrun::mpi {

std::string to_text(const HostPlan& plan) { return to_hex(wire::encode(plan)); }

HostPlan plan_in(const protocol::Environment& environment) {
  const auto found = environment.find(kPlanVariable);
  if (found == environment.end()) throw Error("this command is for use by hvdrun --mpi only");
  return wire::decode<HostPlan>(from_hex(found->second));
}

}  // namespace hvdrun::mpi
