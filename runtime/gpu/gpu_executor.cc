#include "runtime/gpu/gpu_executor.h"

#include <cstdio>
#include <optional>

#include "base/log.h"
#include "runtime/gpu/plan.h"
#include "runtime/gpu/request_state.h"
#include "runtime/gpu/staging.h"
#include "runtime/gpu/trace_range.h"

namespace hvdrun::gpu {

using runtime::Members;
using runtime::Request;
using runtime::Task;
using runtime::Work;

namespace {

/// A pipeline's first few sends are staged because its last rank has not used a GPU yet, which
/// needs no warning.
constexpr int kStagedPairsToWarnAt = 100;
constexpr char kStaged[] = "GPU tensors go through host memory, because ";

bool is_pair(const Work& work) { return runtime::is_pairwise(work.tasks.front().signature().kind); }

/// "hvdrun allreduce.loss and 3 more"
std::string range_name(const Work& work) {
  const Task& first = work.tasks.front();
  const std::string name = first.request != nullptr
                               ? first.request->name
                               : std::string(runtime::name_of(first.signature().kind));
  const size_t more = work.tasks.size() - 1;
  return more == 0 ? "hvdrun " + name : sformat("hvdrun {} and {} more", name, more);
}

}  // namespace

GpuExecutor::GpuExecutor(runtime::CpuExecutor& host, runtime::Roster roster, int rank,
                         Watchdog::Hooks hooks)
    : host_(host),
      roster_(std::move(roster)),
      rank_(rank),
      settings_(GpuSettings::from_environment()),
      watchdog_(settings_.timeout, std::move(hooks)) {}

void GpuExecutor::prepare(Request& request) {
  request.on_gpu = std::make_shared<RequestState>(request.signature.device, request.device_index,
                                                  request.stream, settings_.runs_ahead);
  Device* none = nullptr;
  first_device_.compare_exchange_strong(none, &request.on_gpu->device);
}

std::string_view GpuExecutor::route(const Work& work) const {
  const auto known = sets_.find(work.members);
  if (known == sets_.end() || !known->second.has_route) return "GPU";
  const auto& communicator = known->second.communicator;
  const bool is_staged = !communicator || work.tasks.front().agreed->signature.staged;
  return is_staged ? host_.route(work) : communicator->name();
}

GpuExecutor::SetState& GpuExecutor::state_of(const Members& members) {
  watchdog_.throw_if_aborted();
  device_ = first_device_;
  SetState& set = sets_[members];
  if (set.stream == nullptr && device_ != nullptr) set.stream = device_->take_stream();
  return set;
}

void GpuExecutor::run(const Work& work) {
  SetState& set = state_of(work.members);
  const runtime::Signature& agreed = work.tasks.front().agreed->signature;
  std::optional<TraceRange> range;
  if (device_ != nullptr && TraceRange::wanted(device_->kind())) {
    range.emplace(device_->kind(), range_name(work));
  }
  const bool is_between_ranks = is_pair(work) && work.tasks.front().signature().peer != rank_;
  if (!is_between_ranks || (set.communicator && !agreed.staged)) return run_batch(work, set);
  // Through host memory, sends and receives run one at a time, in the same order at both ends.
  for (const Task& task : work.tasks) run_batch({work.process_set, work.members, {&task, 1}}, set);
}

bool GpuExecutor::stays_on_device(const Work& work, Items items, SetState& set) {
  const Members& members = work.members;
  if (const char* lacking = unsupported_feature(items, members.size())) {
    say_once(members, lacking, LogLevel::kWarning,
             sformat("NCCL and RCCL have no {}: it goes through host memory", lacking));
    return false;
  }
  const runtime::Signature& own = work.tasks.front().signature();
  if (members.size() == 1 || (is_pair(work) && own.peer == rank_)) {
    const std::string kernel_error = device_ != nullptr ? device_->load_kernels() : "";
    if (!kernel_error.empty())
      say_once({rank_}, "staging", LogLevel::kWarning, kStaged + kernel_error);
    return kernel_error.empty();
  }
  if (work.tasks.front().agreed->signature.staged) {
    if (own.kind == HVDRUN_SEND && ++set.staged_pairs == kStagedPairsToWarnAt) {
      say_once({rank_}, "pairs", LogLevel::kWarning,
               "sends between GPUs go through host memory, because a rank of their process set has "
               "used no GPU, or has left\n  Give them a process set of the ranks that use GPUs.");
    }
    return false;
  }
  if (!is_pair(work)) choose_route_for(members, set);
  return set.communicator != nullptr;
}

void GpuExecutor::run_batch(const Work& work, SetState& set) {
  const std::vector<Item> items = items_of(work, rank_);
  const bool on_device = stays_on_device(work, items, set);
  if (device_ == nullptr) return host_.run(work);

  const bool is_to_self = is_pair(work) && work.tasks.front().signature().peer == rank_;
  const auto communicator = on_device && !is_to_self ? set.communicator : nullptr;
  const auto completion = std::make_shared<Completion>(communicator);
  const auto mark_end = [&] {
    try {
      completion->set_event(device_->record(set.stream));
    } catch (const Error&) {
      completion->set_event(nullptr);
      throw;
    }
    for (const Task& task : work.tasks) {
      if (task.request != nullptr) task.request->on_gpu->completion = completion;
    }
  };
  if (communicator) watchdog_.watch(*communicator, completion);
  try {
    for (const Task& task : work.tasks) {
      if (task.request == nullptr) continue;
      for (const SharedEvent& event : std::exchange(task.request->on_gpu->ready, {})) {
        device_->wait(set.stream, *event);
      }
    }
    if (on_device) {
      run_on_device(items, work.members, set, communicator.get());
    } else {
      run_staged(work, items, *device_, set.stream, host_,
                 [this] { watchdog_.throw_if_aborted(); });
    }
  } catch (const Error&) {
    // What is in the stream already still uses the tensors.
    mark_end();
    throw;
  }
  mark_end();
}

void GpuExecutor::run_on_device(std::vector<Item> items, const Members& members,
                                const SetState& set, Communicator* communicator) {
  // A communicator belongs to one GPU, so tensors on the rank's other GPUs are brought to it.
  std::vector<Segment> returns;
  for (Item& item : items) {
    const Request* request = item.task->request;
    if (request == nullptr || &request->on_gpu->device == device_) continue;
    if (item.in != nullptr) {
      std::byte* const copy = request->on_gpu->allocate(device_->memory(), item.info().bytes());
      device_->transfer(copy, std::exchange(item.in, copy), item.info().bytes(), set.stream);
    }
    if (item.out != nullptr) {
      std::byte* const result = request->on_gpu->allocate(device_->memory(), item.out_bytes);
      returns.push_back({result, std::exchange(item.out, result), item.out_bytes});
    }
  }

  Schedule schedule(*device_, set.stream, communicator);
  const bool reduces = runtime::traits_of(items.front().signature().kind).reduces;
  const Group group{members, static_cast<size_t>(runtime::index_in(members, rank_))};
  (reduces ? plan_reductions : plan_moves)(items, group, schedule);
  schedule.launch();
  for (const Segment& back : returns) device_->transfer(back.to, back.from, back.count, set.stream);
}

void GpuExecutor::when_finished(const Members& members, std::function<void()> callback) {
  const auto& communicator = sets_.at(members).communicator;
  communicator ? watchdog_.when_finished(*communicator, std::move(callback)) : callback();
}

void GpuExecutor::open(const Members& members) { choose_route_for(members, state_of(members)); }

void GpuExecutor::choose_route_for(const Members& members, SetState& set) {
  if (set.has_route) return;
  nccl::Library library{};
  std::vector<RankSupport> supports(members.size());
  supports[runtime::index_in(members, rank_)] = probe_support(library);
  const runtime::Blocks all(supports.data(), std::vector<int64_t>(members.size(), 1),
                            sizeof(RankSupport));
  host_.collectives().allgather(members, {&all, 1});

  const RouteChoice choice = choose_route(supports, members, roster_);
  set.has_route = choice.lasting;
  if (choice.obstacle.empty()) return connect(members, set, library);
  say_once(members, choice.lasting ? "staging" : choice.obstacle,
           settings_.preference == Preference::kHost ? LogLevel::kInfo : LogLevel::kWarning,
           kStaged + choice.obstacle);
}

RankSupport GpuExecutor::probe_support(nccl::Library& library) const {
  RankSupport support{.preference = settings_.preference};
  if (device_ == nullptr || support.preference == Preference::kHost) return support;
  support.kind = device_->kind();
  device_->pci_address().copy(support.pci_address, sizeof support.pci_address - 1);
  try {
    support.missing = RankSupport::MissingPart::kLibrary;
    library = nccl::load(support.kind);
    support.version = library.version;
    support.missing = RankSupport::MissingPart::kKernels;
    if (const std::string kernel_error = device_->load_kernels(); !kernel_error.empty())
      throw Error(kernel_error);
    support.missing = RankSupport::MissingPart::kMemory;
    device_->fusion_buffer().reserve();
    support.missing = RankSupport::MissingPart::kNothing;
  } catch (const Error& error) {
    std::snprintf(support.error, sizeof support.error, "%s", error.what());
  }
  return support;
}

void GpuExecutor::connect(const Members& members, SetState& set, const nccl::Library& library) {
  const auto communicator =
      Communicator::create(library, *device_, roster_.describe(members), settings_.timeout);
  watchdog_.adopt(communicator, members);
  set.communicator = communicator;
  nccl::UniqueId id = rank_ == members[0] ? communicator->new_id() : nccl::UniqueId{};
  host_.collectives().broadcast(members, members[0], reinterpret_cast<std::byte*>(&id), sizeof id);
  communicator->connect(id, runtime::index_in(members, rank_), static_cast<int>(members.size()));
  say_once(members, "library", LogLevel::kInfo,
           sformat("GPU tensors go through {} {}, as each rank has a GPU that it serves",
                   library.name, device_probe::collectives_version_text(library.version)));
}

void GpuExecutor::close(const Members& members) {
  const SetState& set = state_of(members);
  if (set.communicator) {
    // A rank may still be sending after its own kernels have ended, so wait for all ranks' kernels.
    watchdog_.drain(set.communicator.get());
    watchdog_.throw_if_aborted();
    std::vector<std::byte> arrived(members.size());
    const runtime::Blocks all(arrived.data(), std::vector<int64_t>(members.size(), 1), 1);
    host_.collectives().allgather(members, {&all, 1});
    watchdog_.release(*set.communicator);
  }
  if (set.stream != nullptr) device_->give_back_stream(set.stream);
  sets_.erase(members);
}

bool GpuExecutor::close_all(TimePoint deadline) {
  if (!watchdog_.release_all(deadline)) return false;
  for (const auto& [members, set] : std::exchange(sets_, {})) {
    if (set.stream != nullptr) device_->give_back_stream(set.stream);
  }
  return true;
}

void GpuExecutor::say_once(const Members& members, const std::string& topic, LogLevel level,
                           const std::string& message) {
  if (said_.insert(topic).second && rank_ == members[0]) log(level, "{}", message);
}

}  // namespace hvdrun::gpu
