#include "launcher/status/status_server.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

#include "launcher/status/status_socket.h"

namespace hvdrun::launcher {
namespace {

// A rank that is between two waits misses a question, so it is repeated until all have answered.
constexpr auto kPause = std::chrono::milliseconds(100);
constexpr int kTries = 15;

}  // namespace

StatusServer::StatusServer(EventLoop& loop, rendezvous::Store& store, Inspector& inspector, Job job)
    : loop_(loop),
      store_(store),
      inspector_(inspector),
      job_(std::move(job)),
      listener_(listen_for_status()),
      timer_(loop) {
  if (listener_) accepting_.emplace(loop, listener_.get()).on_readable([this] { accept(); });
}

void StatusServer::accept() {
  Fd socket = accept_status_client(listener_);
  if (!socket) return;
  waiting_.emplace_back(loop_, std::move(socket));
  if (waiting_.size() > 1) return;
  question_ = Clock::now().time_since_epoch().count();
  ask(kTries);
}

void StatusServer::ask(int tries_left) {
  const JobStatus status = gather();
  const bool whole = std::ranges::all_of(status.ranks, [](const RankRow& row) {
    return row.status || row.stage != RankRow::Stage::kCalledInit;
  });
  if (!whole && tries_left > 0) {
    job_.deliver(store_.announce(contract::kStatusScope, contract::kStatusQuestion,
                                 std::to_string(question_)));
    timer_.after(kPause, [this, tries_left] { ask(tries_left - 1); });
    return;
  }
  const std::string bytes = wire::encode(status);
  while (!waiting_.empty()) {
    const auto client = waiting_.begin();
    replying_.splice(replying_.end(), waiting_, client);
    client->unsent = bytes;
    client->watcher.on_writable([this, client] { reply(client); });
  }
}

JobStatus StatusServer::gather() const {
  JobStatus status{.pid = ::getpid(),
                   .program = job_.program,
                   .running_seconds = to_seconds(Clock::now() - started_)};
  for (InspectedRank& rank : inspector_.ranks()) {
    const std::string* bytes = store_.find(contract::kStatusScope, std::to_string(rank.process));
    RankRow& row = status.ranks.emplace_back(RankRow{std::move(rank.host)});
    if (!rank.running || bytes == nullptr) {
      row.stage = rank.running ? RankRow::Stage::kBeforeInit : RankRow::Stage::kExited;
      continue;
    }
    try {
      row.status = wire::decode<contract::RankStatus>(*bytes);
    } catch (const wire::Malformed&) {
      continue;
    }
    if (row.status && row.status->question != std::to_string(question_)) row.status.reset();
  }
  return status;
}

void StatusServer::reply(std::list<Client>::iterator client) {
  const ssize_t sent =
      ::send(client->socket.get(), client->unsent.data(), client->unsent.size(), MSG_NOSIGNAL);
  if (sent < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (sent < 0 || client->unsent.erase(0, sent).empty()) replying_.erase(client);
}

}  // namespace hvdrun::launcher
