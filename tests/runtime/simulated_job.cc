#include "simulated_job.h"

#include <gtest/gtest.h>

namespace hvdrun::runtime {
namespace {

Roster one_rank_to_a_host(int size) {
  Roster roster;
  for (int rank = 0; rank < size; ++rank) {
    roster.host_names.push_back("h" + std::to_string(rank));
    roster.host_of.push_back(rank);
  }
  return roster;
}

}  // namespace

SimulatedJob::SimulatedJob(int size, Settings settings, std::vector<Members> process_sets)
    : random(size),
      roster_(one_rank_to_a_host(size)),
      settings_(std::move(settings)),
      process_sets_(std::move(process_sets)) {
  coordinator_.configure(settings_);
  for (int rank = 0; rank < size; ++rank) ranks_.emplace_back(*this, rank);
  for (int rank = 0; rank < size; ++rank) begin(rank);
  settle();
}

void SimulatedJob::begin(int rank) {
  EXPECT_TRUE(ranks_[rank].session.begin(settings_, process_sets_,
                                         std::make_shared<FailureReporter>(), now_));
}

std::shared_ptr<Request> SimulatedJob::submit(int rank, hvdrun_op_kind kind, int32_t process_set,
                                              int peer) {
  Call call(kind, "", std::vector<int64_t>(1000));  // Too large to travel with the agreement.
  call.op.process_set = process_set;
  call.op.peer = peer;
  std::shared_ptr<Request> request = call.request();
  ranks_[rank].session.submit(request, now_);
  request->held_by_handle.reset();
  return request;
}

void SimulatedJob::end_process(int rank) {
  ranks_[rank].stopped = true;
  coordinator_.lose(rank, {.kind = Failure::Kind::kExiting,
                           .culprits = {rank},
                           .text = "lost rank " + std::to_string(rank)});
}

void SimulatedJob::receive(Rank& rank) {
  ToRank message = std::move(rank.inbox.front());
  rank.inbox.pop_front();
  rank.hangs.on_message(message, now_);
  if (const auto* awaited = std::get_if<Awaited>(&message)) rank.awaited = awaited->ranks;
  rank.session.receive(std::move(message));
}

bool SimulatedJob::advance() {
  std::vector<std::function<void()>> choices;
  for (Rank& rank : ranks_) {
    if (!rank.outbox.empty() && !ranks_[0].stopped) {
      choices.emplace_back([&] {
        coordinator_.receive(rank.session.rank(), std::move(rank.outbox.front()), now_);
        rank.outbox.pop_front();
      });
    }
    if (rank.stopped) continue;
    if (!rank.inbox.empty()) choices.emplace_back([&] { receive(rank); });
    if (rank.session.next_step() != nullptr && !rank.stuck_on) {
      choices.emplace_back([&] {
        rank.session.begin_step(now_);
        rank.session.finish_step(now_);
      });
    }
  }
  if (choices.empty()) return false;
  choices[random() % choices.size()]();
  return true;
}

void SimulatedJob::settle() {
  while (advance()) {
  }
}

void SimulatedJob::pass(int seconds) {
  settle();
  for (int i = 0; i < seconds; ++i) {
    now_ += kHeartbeat;
    for (Rank& rank : ranks_) {
      if (!rank.stopped) rank.hangs.heartbeat({rank.stuck_on.value_or(TransferState())}, now_);
    }
    settle();
    if (!ranks_[0].stopped) coordinator_.tick(now_);
    settle();
  }
}

}  // namespace hvdrun::runtime
