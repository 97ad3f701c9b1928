#include "launcher/status/status_server.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "launcher/status/status_socket.h"

namespace hvdrun::launcher {
namespace {

// A rank that is between two waits misses a question, so it is repeated until all have answered.
constexpr auto kPause = std::chrono::milliseconds(100);
constexpr int kTries = 15;
constexpr auto kCpuInterval = std::chrono::milliseconds(250);

std::optional<contract::RankStatus> answer_to(uint64_t question, const std::string& bytes) {
  try {
    auto answer = wire::decode<contract::RankStatus>(bytes);
    if (answer.question != std::to_string(question)) return std::nullopt;
    return answer;
  } catch (const wire::Malformed&) {
    return std::nullopt;
  }
}

std::optional<double> busy_cores(const Inspection& earlier, const InspectedRank& now, size_t rank) {
  if (rank >= earlier.size() || earlier[rank].process != now.process) return std::nullopt;
  const auto& before = earlier[rank].snapshot;
  if (!before || !now.snapshot) return std::nullopt;
  const double seconds = now.snapshot->running_seconds - before->running_seconds;
  if (seconds <= 0) return std::nullopt;
  return std::max(now.snapshot->cpu_seconds - before->cpu_seconds, 0.0) / seconds;
}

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
  const auto client = clients_.emplace(clients_.end(), loop_, std::move(socket));
  client->watcher.on_readable([this, client] { read_request(client); });
}

void StatusServer::read_request(ClientRef client) {
  using enum Inspector::Depth;
  StatusRequest request = StatusRequest::kTable;
  const ssize_t got = ::recv(client->socket.get(), &request, 1, 0);
  if (got < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (got <= 0) {
    clients_.erase(client);
    return;
  }
  client->watcher.on_readable(nullptr);
  if (request == StatusRequest::kStacks) {
    client->open_parts = 2;
    inspect(client, kThorough, &Client::later);
  } else {
    client->open_parts = 3;
    inspect(client, kQuick, &Client::earlier);
    client->timer.after(kCpuInterval, [this, client] { inspect(client, kQuick, &Client::later); });
  }
  awaiting_runtimes_.push_back(client);
  if (awaiting_runtimes_.size() > 1) return;
  question_ = Clock::now().time_since_epoch().count();
  ask_runtimes(kTries);
}

void StatusServer::inspect(ClientRef client, Inspector::Depth depth, Inspection Client::* result) {
  inspector_.inspect(depth, [this, client, result](Inspection inspection) {
    (*client).*result = std::move(inspection);
    end_part(client);
  });
}

void StatusServer::ask_runtimes(int tries_left) {
  RuntimeAnswers answers;
  for (const InspectedRank& rank : inspector_.ranks()) {
    const std::string* bytes = store_.find(contract::kStatusScope, std::to_string(rank.process));
    if (rank.running && bytes != nullptr) answers[rank.process] = answer_to(question_, *bytes);
  }
  const bool whole =
      std::ranges::all_of(answers, [](const auto& entry) { return entry.second.has_value(); });
  if (!whole && tries_left > 0) {
    job_.deliver(store_.announce(contract::kStatusScope, contract::kStatusQuestion,
                                 std::to_string(question_)));
    timer_.after(kPause, [this, tries_left] { ask_runtimes(tries_left - 1); });
    return;
  }
  for (const ClientRef client : std::exchange(awaiting_runtimes_, {})) {
    client->answers = answers;
    end_part(client);
  }
}

void StatusServer::end_part(ClientRef client) {
  if (--client->open_parts > 0) return;
  client->unsent = wire::encode(gather(*client));
  client->watcher.on_writable([this, client] { reply(client); });
}

JobStatus StatusServer::gather(const Client& client) const {
  JobStatus status{.pid = ::getpid(),
                   .program = job_.program,
                   .running_seconds = to_seconds(Clock::now() - started_),
                   .label = own_label()};
  for (const InspectedRank& rank : client.later) {
    RankRow row{.host = rank.host,
                .snapshot = rank.snapshot,
                .busy_cores = busy_cores(client.earlier, rank, status.ranks.size())};
    if (!rank.running) {
      row.stage = RankRow::Stage::kExited;
    } else if (client.answers.contains(rank.process)) {
      row.status = client.answers.at(rank.process);
    } else {
      row.stage = RankRow::Stage::kBeforeInit;
    }
    status.ranks.push_back(std::move(row));
  }
  for (const int rank : job_.stragglers(client.later)) status.ranks.at(rank).awaited = true;
  return status;
}

void StatusServer::reply(ClientRef client) {
  const ssize_t sent =
      ::send(client->socket.get(), client->unsent.data(), client->unsent.size(), MSG_NOSIGNAL);
  if (sent < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (sent < 0 || client->unsent.erase(0, sent).empty()) clients_.erase(client);
}

}  // namespace hvdrun::launcher
