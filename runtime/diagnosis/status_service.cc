#include "runtime/diagnosis/status_service.h"

#include "base/log.h"
#include "base/thread.h"
#include "rendezvous_server/client.h"
#include "rendezvous_server/message.h"
#include "runtime/control/watched_wait.h"

namespace hvdrun::runtime {
namespace {

contract::RankStatus current_status(const EngineStatus& engine_status) {
  auto status = engine_status().value_or(contract::RankStatus{.initialized = false});
  const std::optional<WatchedWait::Snapshot> wait = WatchedWait::current();
  if (!wait) return status;
  if (status.waiting_in.empty()) {
    status.waiting_in = wait->text;
    status.waiting_seconds = to_seconds(Clock::now() - wait->since);
  } else {
    status.waiting_in += ", in " + wait->text;
  }
  return status;
}

void serve(const rendezvous::Client& store, const std::string& key,
           const EngineStatus& engine_status) {
  contract::RankStatus status;
  for (;;) {
    store.put(contract::kStatusScope, key, wire::encode(status));
    std::string question = store.wait(contract::kStatusScope, contract::kStatusQuestion, nullptr,
                                      rendezvous::kLauncher);
    status = current_status(engine_status);
    status.question = std::move(question);
  }
}

}  // namespace

void start_status_service(std::string address, int port, int process, EngineStatus engine_status) {
  start_thread("hvdrun-status", [store = rendezvous::Client(std::move(address), port), process,
                                 engine_status = std::move(engine_status)] {
    try {
      serve(store, std::to_string(process), engine_status);
    } catch (const Error& error) {
      log(LogLevel::kDebug, "no longer answering `hvdrun status`: {}", error.what());
    }
  }).detach();
}

}  // namespace hvdrun::runtime
