#include "runtime/diagnosis/status_service.h"

#include "base/log.h"
#include "base/thread.h"
#include "rendezvous_server/client.h"
#include "rendezvous_server/message.h"

namespace hvdrun::runtime {
namespace {

void serve(const rendezvous::Client& store, const std::function<contract::RankStatus()>& current) {
  for (;;) {
    const std::string question = store.wait(contract::kStatusScope, contract::kStatusQuestion,
                                            nullptr, rendezvous::kLauncher);
    contract::RankStatus status;
    try {
      status = current();
    } catch (const Error&) {
      continue;
    }
    status.question = question;
    store.put(contract::kStatusScope, std::to_string(status.rank), wire::encode(status));
  }
}

}  // namespace

void start_status_service(std::string address, int port,
                          std::function<contract::RankStatus()> current) {
  start_thread("hvdrun-status", [store = rendezvous::Client(std::move(address), port),
                                 current = std::move(current)] {
    try {
      serve(store, current);
    } catch (const Error& error) {
      log(LogLevel::kDebug, "no longer answering `hvdrun status`: {}", error.what());
    }
  }).detach();
}

}  // namespace hvdrun::runtime
