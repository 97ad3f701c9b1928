#include "launcher/agent/network/worker_notifier.h"

namespace hvdrun::agent {

void WorkerNotifier::deliver(const protocol::Notice& notice) {
  constexpr size_t kMostCalls = 16;
  constexpr size_t kLongestAnswer = 4096;
  if (calls_.size() == kMostCalls) calls_.pop_front();
  // Hanging up before the answer would make the worker print a traceback.
  const auto wants_more = [](const std::string& answer) { return answer.size() < kLongestAnswer; };
  const auto call = calls_.emplace(calls_.end());
  call->emplace(loop_, net::Endpoint{"127.0.0.1", notice.port}, notice.bytes, wants_more,
                [this, call](const std::string& /*answer*/, int /*error*/) { calls_.erase(call); });
}

}  // namespace hvdrun::agent
