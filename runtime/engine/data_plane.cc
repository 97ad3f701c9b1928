#include "runtime/engine/data_plane.h"

#include <set>

#include "runtime/network/gloo/gloo_network.h"

namespace hvdrun::runtime {
namespace {

std::unique_ptr<LocalTransport> local_transport(const Connection& connection) {
  if (!connection.local_memory) return nullptr;
  return std::make_unique<LocalTransport>(
      connection.local_memory, connection.sharing.neighbours_of(connection.rank), connection.rank);
}

}  // namespace

DataPlane::DataPlane(const Connection& connection, const NetworkFactory& network,
                     Timeline& timeline, Hooks hooks)
    : rank_(connection.rank),
      sharing_(connection.sharing),
      timeline_(timeline),
      hooks_(std::move(hooks)),
      mailbox_(hooks_.post),
      fabric_(local_transport(connection),
              network ? network(connection.peer_options, mailbox_)
                      : make_gloo_network(sharing_.size(), connection.peer_options, mailbox_)),
      cpu_(fabric_, sharing_, rank_),
      gpu_(cpu_, connection.roster, rank_, {hooks_.fail, hooks_.report}) {}

void DataPlane::prepare(Request& request) {
  if (request.signature.device != HVDRUN_CPU && !request.tensors.empty()) gpu_.prepare(request);
}

void DataPlane::run(const Work& work, bool report) {
  const Agreed& first = *work.tasks.front().agreed;
  const Request* own = work.tasks.front().request;
  const bool on_gpu = first.signature.staged ? own != nullptr && own->on_gpu != nullptr
                                             : first.signature.device != HVDRUN_CPU;
  Executor& executor = on_gpu ? gpu_ : static_cast<Executor&>(cpu_);
  const bool traced = timeline_.active();
  if (traced)
    timeline_.batch_started(work.tasks, first.needs_transfer() ? executor.route(work) : "CONTROL");
  if (first.needs_transfer()) executor.run(work);
  if (report && first.runs_on_gpu()) {
    gpu_.when_finished(work.members,
                       [this, set = work.process_set] { hooks_.gpu_batch_done(set); });
  }
  for (const Task& task : work.tasks) {
    if (task.request == nullptr) continue;
    if (task.agreed->payload) take_payload(task, work.members);
    const auto& rows = task.agreed->rows;
    if (!rows.empty())
      task.request->received_splits.assign(rows.begin(), rows.begin() + std::ssize(work.members));
    task.request->value = task.agreed->value;
  }
  if (traced) timeline_.batch_finished(work.tasks);
}

void DataPlane::take_payload(const Task& task, const Members& members) const {
  Request& request = *task.request;
  const Signature& signature = request.signature;
  if (signature.kind == HVDRUN_SEND) return;
  void* const out =
      request.prepare_output(0, result_shape(task, 0, members.size(), index_in(members, rank_)));
  if (signature.kind == HVDRUN_BROADCAST && signature.peer == rank_ &&
      out == request.tensors[0].input)
    return;
  copy_bytes(out, task.agreed->payload->data(), task.agreed->payload->size());
}

TransferState DataPlane::state() {
  std::vector<TransferState> parts = fabric_.states();
  parts.push_back(gpu_.watchdog().state());
  std::set<int32_t> awaited;
  TransferState whole;
  for (const TransferState& part : parts) {
    awaited.insert(part.awaited.begin(), part.awaited.end());
    whole.progress += part.progress;
    whole.unanswered.insert(whole.unanswered.end(), part.unanswered.begin(), part.unanswered.end());
  }
  awaited.erase(rank_);
  whole.awaited.assign(awaited.begin(), awaited.end());
  return whole;
}

void DataPlane::abort(const std::string& reason, Duration peer_timeout) {
  mailbox_.abort();
  cpu_.abort();
  gpu_.watchdog().abort(reason, peer_timeout);
}

}  // namespace hvdrun::runtime
