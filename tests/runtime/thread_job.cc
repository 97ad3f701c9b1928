#include "thread_job.h"

#include <gtest/gtest.h>

#include <future>

namespace hvdrun::runtime {
namespace {

class MemoryBootstrap : public Bootstrap {
 public:
  std::string meet(const std::string& invitation, const WaitLimit& /*wait_limit*/) override {
    if (!invitation.empty()) promise_.set_value(invitation);
    return std::shared_future(future_).get();
  }

 private:
  std::promise<std::string> promise_;
  std::shared_future<std::string> future_ = promise_.get_future();
};

hvdrun_status status_of(Engine& engine, const Request& request) {
  engine.wait(request, Clock::now() + std::chrono::seconds(120));
  return request.status;
}

}  // namespace

Call::Call(hvdrun_op_kind kind, std::string name, std::vector<int64_t> values, Shape shape)
    : op(hvdrun_op_defaults(kind)),
      name(std::move(name)),
      values(std::move(values)),
      shape(std::move(shape)) {
  op.reduction = HVDRUN_SUM;
  if (this->shape.empty()) this->shape = {std::ssize(this->values)};
}

std::shared_ptr<Request> Call::request() const {
  struct Owner {
    std::vector<int64_t> input;
    std::optional<Request> request;
  };
  const auto owner = std::make_shared<Owner>();
  owner->input = values;
  const hvdrun_tensor tensor{owner->input.data(), nullptr, shape.data(),
                             static_cast<int32_t>(shape.size()), dtype};
  hvdrun_op filled = op;
  filled.name = name.empty() ? nullptr : name.c_str();
  filled.tensors = &tensor;
  filled.tensor_count = 1;
  return {owner, &owner->request.emplace(filled)};
}

std::shared_ptr<Request> Call::submit(Engine& engine, std::optional<TimePoint> wait_until) const {
  std::shared_ptr<Request> made = request();
  engine.submit(made, wait_until);
  made->held_by_handle.reset();
  return made;
}

std::shared_ptr<Request> Call::run(Engine& engine) const {
  // So short that many transfers move to the executor thread.
  std::shared_ptr<Request> made = submit(engine, Clock::now() + std::chrono::milliseconds(2));
  engine.wait(*made, TimePoint::max());
  return made;
}

std::vector<int64_t> values_of(Engine& engine, const Request& request) {
  const hvdrun_status status = status_of(engine, request);
  EXPECT_EQ(status, HVDRUN_OK) << (status == HVDRUN_PENDING ? request.name : request.error);
  if (status != HVDRUN_OK || request.tensors.empty() || request.tensors[0].output == nullptr)
    return {};
  const auto* values = static_cast<const int64_t*>(request.tensors[0].output);
  return {values, values + TensorInfo{HVDRUN_INT64, request.tensors[0].output_shape}.elements()};
}

std::string error_of(Engine& engine, const Request& request, hvdrun_status expected) {
  const hvdrun_status status = status_of(engine, request);
  EXPECT_EQ(status, expected);
  return status == HVDRUN_PENDING ? "" : request.error;
}

ThreadJob::ThreadJob(const std::vector<int>& ranks_per_host, Settings settings,
                     const std::vector<Members>& process_sets) {
  std::vector<Settings> by_rank;
  settings.address = "127.0.0.1";
  for (size_t host = 0; host < ranks_per_host.size(); ++host) {
    settings.host_name = settings.host_identity = "host" + std::to_string(host);
    by_rank.insert(by_rank.end(), ranks_per_host[host], settings);
  }
  engines_.resize(by_rank.size());
  MemoryBootstrap bootstrap;
  on_threads([&](int rank) {
    engines_[rank] = std::make_unique<Engine>(
        connect_ranks(bootstrap, rank, size(), by_rank[rank], {}), nullptr, std::nullopt);
    engines_[rank]->start(by_rank[rank], process_sets, {});
  });
}

void ThreadJob::each(const std::function<void(Engine&)>& body) {
  on_threads([&](int rank) { body(*engines_[rank]); });
}

void ThreadJob::on_threads(const std::function<void(int)>& body) const {
  std::vector<std::jthread> threads;
  threads.reserve(size());
  for (int rank = 0; rank < size(); ++rank) threads.emplace_back(body, rank);
}

}  // namespace hvdrun::runtime
