#include "runtime/gpu/gpu_executor.h"

#include <cstdio>

#include "base/log.h"
#include "runtime/gpu/plan.h"
#include "runtime/gpu/staging.h"

namespace hvdrun::gpu {

using runtime::Members;
using runtime::Request;
using runtime::Task;
using runtime::Work;

namespace {

/// Null if the caller's allocator refused.
std::byte* place_result(Request& request, size_t index, const runtime::Shape& shape, size_t bytes) {
  void*& output = request.tensors[index].output;
  RequestState& state = *request.on_gpu;
  if (output == nullptr && request.allocate == nullptr) {
    output = state.results.emplace_back(state.device.memory().take(bytes)).data();
  }
  const bool allocates = output == nullptr;
  request.prepare_output(index, shape);
  if (!allocates) return static_cast<std::byte*>(output);
  // A framework's allocator hands out memory that work still in its stream may be using.
  state.ready = state.device.record(request.stream);
  return request.refusal.empty() ? static_cast<std::byte*>(output) : nullptr;
}

std::shared_ptr<Completion> mark_end(const Work& work, Device& device) {
  auto completion = std::make_shared<Completion>();
  completion->event = device.record(device.stream());
  for (const Task& task : work.tasks) {
    if (task.request != nullptr) task.request->on_gpu->completion = completion;
  }
  return completion;
}

}  // namespace

GpuExecutor::GpuExecutor(runtime::CpuExecutor& host, runtime::Roster roster, int rank,
                         std::function<void(const std::exception&)> on_fault)
    : host_(host),
      roster_(std::move(roster)),
      rank_(rank),
      settings_(GpuSettings::from_environment()),
      watchdog_(settings_.timeout, std::move(on_fault)) {}

std::string_view GpuExecutor::route(const Work& work) const {
  const Members group = group_of(work);
  const auto known = communicators_.find(group);
  if (known == communicators_.end()) return "GPU";
  return known->second != nullptr ? known->second->name() : host_.route(work);
}

Members GpuExecutor::group_of(const Work& work) const {
  const runtime::Signature& signature = work.tasks.front().signature();
  if (!runtime::is_pairwise(signature.kind)) return work.members;
  if (signature.peer == rank_) return {rank_};
  return {std::min(rank_, signature.peer), std::max(rank_, signature.peer)};
}

void GpuExecutor::run(const Work& work) {
  const Watchdog::Launch launch(watchdog_);
  for (const Task& task : work.tasks) {
    if (device_ == nullptr && task.request != nullptr) device_ = &task.request->on_gpu->device;
  }
  const Members group = group_of(work);
  const std::vector<Item> items = prepare_items(work);
  const char* lacking = beyond_library(items, group.size());
  Communicator* communicator = nullptr;
  if (lacking != nullptr) {
    say_once(group, lacking, LogLevel::kWarning,
             sformat("NCCL and RCCL have no {}: it goes through host memory", lacking));
  } else if (group.size() > 1 && !work.tasks.front().agreed->signature.staged) {
    communicator = communicator_for(group);
  }
  if (device_ == nullptr) return host_.run(work);

  for (const Task& task : work.tasks) {
    if (task.request == nullptr) continue;
    device_->wait(device_->stream(), *std::exchange(task.request->on_gpu->ready, nullptr));
  }
  try {
    if (communicator != nullptr || (group.size() == 1 && lacking == nullptr)) {
      run_on_device(items, group, communicator);
    } else {
      run_staged(work, items, *device_, host_, [this] { watchdog_.throw_if_aborted(); });
    }
  } catch (const Error&) {
    // What is in the stream already still uses the tensors.
    mark_end(work, *device_);
    throw;
  }
  const auto completion = mark_end(work, *device_);
  if (communicator != nullptr) watchdog_.watch(completion, *communicator);
}

std::vector<Item> GpuExecutor::prepare_items(const Work& work) {
  const size_t self = runtime::index_in(work.members, rank_);
  std::vector<Item> items;
  for (const Task& task : work.tasks) {
    const runtime::Signature& signature = task.signature();
    const bool is_broadcast = signature.kind == HVDRUN_BROADCAST;
    const bool gives = signature.kind != HVDRUN_RECV && (!is_broadcast || signature.peer == rank_);
    for (size_t index = 0; index < signature.tensors.size(); ++index) {
      Item& item = items.emplace_back(Item{&task, index});
      const runtime::TensorInfo result{item.info().dtype,
                                       result_shape(task, index, work.members.size(), self)};
      item.out_bytes = signature.kind == HVDRUN_SEND ? 0 : result.bytes();
      if (task.request == nullptr) continue;
      if (gives) item.in = static_cast<const std::byte*>(task.request->tensors[index].input);
      if (signature.kind == HVDRUN_SEND) continue;
      item.out = place_result(*task.request, index, result.shape, item.out_bytes);
      if (item.out == nullptr) {
        RequestState& state = *task.request->on_gpu;
        item.out = state.results.emplace_back(state.device.memory().take(item.out_bytes)).data();
      }
      // The program may be reading it meanwhile.
      if (is_broadcast && item.out == item.in) item.out = nullptr;
    }
  }
  return items;
}

void GpuExecutor::run_on_device(std::vector<Item> items, const Members& group,
                                Communicator* communicator) {
  Schedule schedule(*device_);
  // A communicator belongs to one GPU, so tensors on the rank's other GPUs are brought to it.
  std::vector<Segment> returns;
  for (Item& item : items) {
    const Request* request = item.task->request;
    if (request == nullptr || &request->on_gpu->device == device_) continue;
    if (item.in != nullptr) {
      std::byte* const copy = schedule.scratch(item.info().bytes());
      device_->transfer(copy, std::exchange(item.in, copy), item.info().bytes());
    }
    if (item.out != nullptr) {
      std::byte* const result = schedule.scratch(item.out_bytes);
      returns.push_back({result, std::exchange(item.out, result), item.out_bytes});
    }
  }

  const hvdrun_op_kind kind = items.front().signature().kind;
  const bool reduces = runtime::traits_of(kind).reduces;
  const Group place{group, static_cast<size_t>(runtime::index_in(group, rank_))};
  (reduces ? plan_reductions : plan_moves)(items, place, schedule);
  schedule.launch(communicator);
  for (const Segment& back : returns) device_->transfer(back.to, back.from, back.count);
}

Communicator* GpuExecutor::communicator_for(const Members& group) {
  if (const auto known = communicators_.find(group); known != communicators_.end()) {
    return known->second;
  }
  std::vector<Offer> offers(group.size());
  Offer& own = offers[runtime::index_in(group, rank_)];
  own.preference = settings_.preference;
  nccl::Library library{};
  if (device_ != nullptr && own.preference != Preference::kHost) {
    own.kind = device_->kind();
    device_->pci_address().copy(own.pci_address, sizeof own.pci_address - 1);
    try {
      library = nccl::load(own.kind);
      own.version = library.version;
    } catch (const Error& error) {
      std::snprintf(own.trouble, sizeof own.trouble, "%s", error.what());
    }
  }
  const runtime::Blocks all(offers.data(), std::vector<int64_t>(group.size(), 1), sizeof(Offer));
  host_.collectives().allgather(group, {&all, 1});

  const Choice choice = choose_route(offers, group, roster_);
  if (choice.obstacle.empty()) return communicators_[group] = &connect(group, library);
  say_once(group, choice.lasting ? "staging" : "join",
           own.preference == Preference::kHost ? LogLevel::kInfo : LogLevel::kWarning,
           "GPU tensors go through host memory, because " + choice.obstacle);
  if (choice.lasting) communicators_[group] = nullptr;
  return nullptr;
}

Communicator& GpuExecutor::connect(const Members& group, const nccl::Library& library) {
  Communicator& communicator = watchdog_.adopt(
      std::make_unique<Communicator>(library, *device_, roster_.describe(group), settings_.timeout),
      group);
  nccl::UniqueId id = rank_ == group[0] ? communicator.new_id() : nccl::UniqueId{};
  host_.collectives().broadcast(group, group[0], reinterpret_cast<std::byte*>(&id), sizeof id);
  communicator.connect(id, runtime::index_in(group, rank_), static_cast<int>(group.size()));
  say_once(group, "library", LogLevel::kInfo,
           sformat("GPU tensors go through {} {}, as each rank has a GPU that it serves",
                   library.name, nccl::version_text(library.version)));
  return communicator;
}

void GpuExecutor::say_once(const Members& group, const std::string& topic, LogLevel level,
                           const std::string& message) {
  if (said_.insert(topic).second && rank_ == group[0]) log(level, "{}", message);
}

}  // namespace hvdrun::gpu
