#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "base/format.h"
#include "launcher/stall/stall_detector.h"

/// Made-up ranks for the StallDetector. The stacks are those of PyTorch 2.6 and 2.16, shortened.
namespace hvdrun::launcher::stall {

using protocol::Collective;
using protocol::Frame;
using Stack = std::vector<Frame>;

inline Frame own(int line) { return {"/w/train.py", line, "main"}; }

inline Frame library(const std::string& file, const std::string& function) {
  return {"/env/site-packages/" + file, 100, function, true};
}

inline Stack in_c10d(const std::string& function, int line) {
  return {library("torch/distributed/distributed_c10d.py", function),
          library("torch/distributed/c10d_logger.py", "wrapper"), own(line)};
}

inline Stack in_backward(int line) {
  return {library("torch/autograd/graph.py", "_engine_run_backward"),
          library("torch/_tensor.py", "backward"), own(line)};
}

inline Stack in_loader(int line) {
  return {library("selectors.py", "select"), library("torch/utils/data/dataloader.py", "__next__"),
          own(line)};
}

inline Collective call(const std::string& operation, std::vector<int64_t> shape = {8},
                       const std::string& type = "Float") {
  return {.operation = operation, .input_shapes = {std::move(shape)}, .input_types = {type}};
}

struct Rank {
  /// As a thorough inspection sees it.
  protocol::RankSnapshot snapshot{
      .state = 'S', .is_python = true, .responsive = true, .threads = {{"MainThread", {own(1)}}}};
  bool running = true;
  bool host_answers = true;
  bool has_recorder = true;
  int64_t counter_lag = 0;  ///< How far `finished` is behind in quick inspections.
  // What it uses in each second.
  double main_cpu = 0;
  double other_cpu = 0;
  double io_bytes = 0;

  void go_to(Stack stack) { snapshot.threads.front().frames = std::move(stack); }

  /// `members` is empty for the default group.
  void begin(Collective collective, const std::vector<int>& members = {}) {
    auto group = std::ranges::find(snapshot.groups, members, &protocol::GroupProgress::ranks);
    if (group == snapshot.groups.end()) {
      group = snapshot.groups.insert(group, {members.empty() ? "0" : "1", members});
    }
    collective.sequence = ++group->started;
    group->latest.push_back(std::move(collective));
    if (group->latest.size() > 16) group->latest.erase(group->latest.begin());
  }

  void finish() {
    for (protocol::GroupProgress& group : snapshot.groups) {
      group.finished = group.started;
      for (Collective& collective : group.latest) collective.finished = true;
    }
  }

  void complete(const Collective& collective, const std::vector<int>& members = {}) {
    begin(collective, members);
    finish();
  }

  void wait_in(const Collective& collective, int line, const std::vector<int>& members = {}) {
    begin(collective, members);
    go_to(in_c10d(collective.operation, line));
  }

  [[nodiscard]] protocol::RankSnapshot as_seen(Inspector::Depth depth) const {
    protocol::RankSnapshot seen = snapshot;
    const bool is_quick = depth == Inspector::Depth::kQuick;
    if (seen.responsive != true) seen.groups.clear();
    for (protocol::GroupProgress& group : seen.groups) {
      group.recorded = has_recorder;
      if (is_quick) group.finished -= counter_lag;
      if (!has_recorder) group.finished = group.started;
      if (is_quick || !has_recorder) group.latest.clear();
    }
    if (!is_quick) return seen;
    seen.threads.resize(seen.responsive == true ? 1 : 0);
    seen.children.clear();
    seen.addresses.clear();
    seen.silent_peers.clear();
    return seen;
  }
};

/// Plays the part of StallWatch, with a made-up clock. Rank r is on node(r + 1), unless several
/// share a host.
class Job {
 public:
  explicit Job(int size, const StallLimits& limits = {.warning = std::chrono::seconds(10)},
               int ranks_per_host = 1)
      : ranks(size), detector(limits), ranks_per_host_(ranks_per_host) {}

  /// Healthy steps, each with an all_reduce of gradients and a broadcast.
  void train(double seconds = 3) {
    run(seconds, [this] {
      for (Rank& rank : ranks) {
        rank.complete(call("all_reduce"));
        rank.complete(call("broadcast"));
        rank.go_to({own(2)});
      }
    });
  }

  /// Calls `each_time` before each quick inspection.
  void run(double seconds, const std::function<void()>& each_time = [] {}) {
    const TimePoint end = now + from_seconds(seconds);
    while (now < end && !failure) {
      const double step = to_seconds(detector.interval(ranks.size()));
      now += from_seconds(step);
      each_time();
      for (Rank& rank : ranks) {
        rank.snapshot.main_thread_cpu_seconds += step * rank.main_cpu;
        rank.snapshot.cpu_seconds += step * (rank.main_cpu + rank.other_cpu);
        rank.snapshot.io_bytes += static_cast<uint64_t>(step * rank.io_bytes);
      }
      if (!observe(Inspector::Depth::kQuick)) continue;
      ++thorough_inspections;
      observe(Inspector::Depth::kThorough);
    }
  }

  [[nodiscard]] Inspection inspect(Inspector::Depth depth) const {
    Inspection inspection;
    for (int rank = 0; rank < std::ssize(ranks); ++rank) {
      inspection.push_back({.host = sformat("node{}", rank / ranks_per_host_ + 1),
                            .process = rank + first_process,
                            .running = ranks[rank].running});
      if (!ranks[rank].running || !ranks[rank].host_answers) continue;
      inspection.back().snapshot = ranks[rank].as_seen(depth);
    }
    return inspection;
  }

  [[nodiscard]] std::vector<int> stragglers() const {
    return detector.stragglers(inspect(Inspector::Depth::kQuick), now);
  }

  std::vector<Rank> ranks;
  int first_process = 0;
  StallDetector detector;
  TimePoint now = TimePoint() + std::chrono::hours(1);
  std::vector<std::string> messages;
  std::optional<StallDetector::Failure> failure;
  int thorough_inspections = 0;

 private:
  bool observe(Inspector::Depth depth) {
    const StallDetector::Reaction reaction = detector.observe(inspect(depth), depth, now);
    messages.insert(messages.end(), reaction.messages.begin(), reaction.messages.end());
    failure = reaction.failure;
    return reaction.look_closer;
  }

  int ranks_per_host_;
};

}  // namespace hvdrun::launcher::stall
