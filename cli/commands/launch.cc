#include "base/error.h"
#include "cli/commands/commands.h"
#include "cli/commands/python_call.h"
#include "launcher/run/run_job.h"

namespace hvdrun::cli {

int launch(const launcher::JobSpec& job, const Options& options) {
  if (job.command.empty()) {
    throw InputError("no program to run\n  Name it after the flags: hvdrun -np 2 python train.py");
  }
  const std::optional<std::string>& python_call = options.python_call;
  if (python_call && options.detach) {
    throw InputError("hvdrun.run waits for the ranks' results, so it cannot take --detach");
  }
  rendezvous::Store store;
  if (python_call) offer_function(*python_call, store);
  const int status = launcher::run_job(job, store, {options.name, options.detach});
  if (python_call) collect_results(store, *python_call);
  return status;
}

}  // namespace hvdrun::cli
