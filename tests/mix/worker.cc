// mix_worker SEED ROUNDS: a rank that runs a random mix of all operations and checks every result.
// All ranks draw the same operations from the seed, and each submits them in an order of its own.

#include <hvdrun/hvdrun.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <numeric>
#include <random>
#include <string>
#include <vector>

namespace {

using Values = std::vector<float>;
using Ranks = std::vector<int32_t>;

constexpr int64_t kMostElements = 1 << 20;

[[noreturn]] void fail(const std::string& text) {
  std::fprintf(stderr, "%s\n", text.c_str());
  std::exit(1);
}

void check(hvdrun_status status) {
  if (status != HVDRUN_OK) fail(hvdrun_last_error());
}

int32_t property(hvdrun_property which) {
  int32_t value = 0;
  check(hvdrun_get(which, &value));
  return value;
}

/// A tensor's elements are these small whole numbers times its rank's weight, so sums are exact.
void append_pattern(Values& values, uint32_t salt, int64_t first, int64_t count, float weight) {
  const size_t start = values.size();
  values.resize(start + count);
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t hash = (salt + static_cast<uint32_t>(first + i)) * 2654435761U;
    values[start + i] = static_cast<float>(hash >> 24) * weight;
  }
}

Values pattern(uint32_t salt, int64_t first, int64_t count, float weight) {
  Values values;
  append_pattern(values, salt, first, count, weight);
  return values;
}

float weight_of(int32_t rank) { return static_cast<float>(rank + 1); }

/// This rank's part in one operation.
struct Call {
  hvdrun_op op;
  std::string name;
  std::vector<Values> inputs;
  std::vector<Values> expected;
  std::vector<int64_t> splits;
  bool in_place = false;
  hvdrun_handle handle = nullptr;

  void submit(bool and_wait) {
    std::vector<int64_t> shapes(inputs.size());
    std::vector<hvdrun_tensor> tensors;
    for (size_t i = 0; i < inputs.size(); ++i) {
      shapes[i] = std::ssize(inputs[i]);
      float* const data = inputs[i].data();
      tensors.push_back({data, in_place ? data : nullptr, &shapes[i], 1, HVDRUN_FLOAT32});
    }
    op.name = name.c_str();
    op.tensors = tensors.data();
    op.tensor_count = static_cast<int32_t>(tensors.size());
    op.splits = splits.empty() ? nullptr : splits.data();
    op.split_count = static_cast<int32_t>(splits.size());
    check(and_wait ? hvdrun_run(&op, -1, &handle) : hvdrun_submit(&op, &handle));
  }

  void verify() const {
    check(hvdrun_wait(handle, -1));
    for (int32_t i = 0; i < std::ssize(expected); ++i) {
      hvdrun_tensor result;
      check(hvdrun_result(handle, i, &result));
      const auto* const values = static_cast<const float*>(result.output);
      if (!std::equal(values, values + result.shape[0], expected[i].begin(), expected[i].end()))
        fail("tensor " + std::to_string(i) + " of " + name + " is wrong");
    }
    hvdrun_release(handle);
  }
};

class Mix {
 public:
  explicit Mix(uint32_t seed) : shared_(seed), own_(seed * 1000 + rank_) {
    sets_[0].resize(property(HVDRUN_SIZE));
    std::iota(sets_[0].begin(), sets_[0].end(), 0);
  }

  /// Runs one blocking operation, or several at once.
  void run_round() {
    if (sets_.size() < 4 || below(20) == 0) replace_a_process_set();
    for (int64_t count = below(2) == 0 ? 1 : 2 + below(5); count > 0; --count) draw();
    std::ranges::shuffle(calls_, own_);
    for (Call& call : calls_) call.submit(calls_.size() == 1);
    for (const Call& call : calls_) call.verify();
    calls_.clear();
  }

 private:
  /// What all members know of an operation. They derive the rest from `salt`.
  struct Draw {
    int32_t set;
    const Ranks& members;
    int64_t self;
    std::string name;
    uint32_t salt;
    int64_t elements;
  };

  int64_t below(size_t limit) { return static_cast<int64_t>(shared_() % limit); }

  static int32_t run_without_tensors(const hvdrun_op& op) {
    hvdrun_handle handle = nullptr;
    check(hvdrun_run(&op, -1, &handle));
    const int32_t value = hvdrun_result_value(handle);
    hvdrun_release(handle);
    return value;
  }

  void replace_a_process_set() {
    Ranks members = sets_[0];
    std::ranges::shuffle(members, shared_);
    members.resize(2 + below(members.size() - 2));
    std::ranges::sort(members);
    if (std::ranges::any_of(sets_, [&](const auto& set) { return set.second == members; })) return;
    if (sets_.size() == 4) {
      hvdrun_op remove = hvdrun_op_defaults(HVDRUN_REMOVE_PROCESS_SET);
      remove.process_set = std::next(sets_.begin(), 1 + below(3))->first;
      run_without_tensors(remove);
      sets_.erase(remove.process_set);
    }
    hvdrun_op add = hvdrun_op_defaults(HVDRUN_ADD_PROCESS_SET);
    add.ranks = {members.data(), static_cast<int32_t>(members.size())};
    sets_[run_without_tensors(add)] = members;
  }

  void draw() {
    static constexpr std::array kKinds{&Mix::allreduce, &Mix::allreduce, &Mix::allgather,
                                       &Mix::broadcast, &Mix::alltoall,  &Mix::reducescatter,
                                       &Mix::shift,     &Mix::barrier};
    const auto kind = kKinds[below(kKinds.size())];
    const auto& [set, members] = *std::next(sets_.begin(), below(2) * below(sets_.size()));
    const auto salt = static_cast<uint32_t>(shared_());
    const auto elements =
        static_cast<int64_t>(std::pow(kMostElements, static_cast<double>(below(1001)) / 1000));
    std::string name = "op" + std::to_string(drawn_++);
    const int64_t self = std::ranges::find(members, rank_) - members.begin();
    if (self < std::ssize(members))
      (this->*kind)({set, members, self, std::move(name), salt, elements});
  }

  Call& add_call(hvdrun_op_kind kind, const Draw& draw) {
    Call& call = calls_.emplace_back(Call{.op = hvdrun_op_defaults(kind), .name = draw.name});
    call.op.process_set = draw.set;
    call.op.reduction = HVDRUN_SUM;
    return call;
  }

  static float total_weight(const Ranks& members) {
    float total = 0;
    for (const int32_t member : members) total += weight_of(member);
    return total;
  }

  /// The elements that one member gives another, or all others. It may be none.
  static int64_t uneven_share(const Draw& draw, int64_t from, int64_t to = 0) {
    const uint64_t hash = (draw.salt + from * 1009 + to) * 0x9e3779b97f4a7c15U;
    return static_cast<int64_t>((hash >> 32) % (2 + 2 * draw.elements / draw.members.size()));
  }

  void allreduce(const Draw& draw) {
    Call& call = add_call(HVDRUN_ALLREDUCE, draw);
    const bool maximum = draw.salt % 4 == 0;
    if (maximum) call.op.reduction = HVDRUN_MAX;
    call.in_place = draw.salt % 3 == 0;
    const float weight = maximum ? weight_of(draw.members.back()) : total_weight(draw.members);
    const uint32_t tensors = draw.salt % 5 < 2 ? 2 + draw.salt % 7 : 1;
    for (uint32_t i = 0; i < tensors; ++i) {
      const int64_t count = 1 + (draw.elements >> (2 * i));
      call.inputs.push_back(pattern(draw.salt + i, 0, count, weight_of(rank_)));
      call.expected.push_back(pattern(draw.salt + i, 0, count, weight));
    }
  }

  void allgather(const Draw& draw) {
    Call& call = add_call(HVDRUN_ALLGATHER, draw);
    call.inputs = {pattern(draw.salt, 0, uneven_share(draw, draw.self), weight_of(rank_))};
    Values& all = call.expected.emplace_back();
    for (int64_t i = 0; i < std::ssize(draw.members); ++i)
      append_pattern(all, draw.salt, 0, uneven_share(draw, i), weight_of(draw.members[i]));
  }

  void broadcast(const Draw& draw) {
    Call& call = add_call(HVDRUN_BROADCAST, draw);
    call.op.peer = draw.members[draw.salt % draw.members.size()];
    call.inputs = {pattern(draw.salt, 0, draw.elements, weight_of(rank_))};
    call.expected = {pattern(draw.salt, 0, draw.elements, weight_of(call.op.peer))};
  }

  void alltoall(const Draw& draw) {
    Call& call = add_call(HVDRUN_ALLTOALL, draw);
    Values& sent = call.inputs.emplace_back();
    Values& received = call.expected.emplace_back();
    for (int64_t i = 0; i < std::ssize(draw.members); ++i) {
      call.splits.push_back(uneven_share(draw, draw.self, i));
      append_pattern(sent, draw.salt, i, call.splits.back(), weight_of(rank_));
      append_pattern(received, draw.salt, draw.self, uneven_share(draw, i, draw.self),
                     weight_of(draw.members[i]));
    }
  }

  void reducescatter(const Draw& draw) {
    Call& call = add_call(HVDRUN_REDUCESCATTER, draw);
    const auto [each, extra] = std::div(draw.elements, std::ssize(draw.members));
    call.inputs = {pattern(draw.salt, 0, draw.elements, weight_of(rank_))};
    call.expected = {pattern(draw.salt, draw.self * each + std::min(draw.self, extra),
                             each + (draw.self < extra ? 1 : 0), total_weight(draw.members))};
  }

  /// Each member sends to the one that is a fixed number of places further on.
  void shift(const Draw& draw) {
    const int64_t count = std::ssize(draw.members);
    const int64_t distance = 1 + draw.salt % (count - 1);
    Call& send = add_call(HVDRUN_SEND, draw);
    send.op.peer = draw.members[(draw.self + distance) % count];
    send.inputs = {pattern(draw.salt, 0, draw.elements, weight_of(rank_))};
    Call& receive = add_call(HVDRUN_RECV, draw);
    receive.op.peer = draw.members[(draw.self + count - distance) % count];
    receive.inputs = {Values(draw.elements)};
    receive.expected = {pattern(draw.salt, 0, draw.elements, weight_of(receive.op.peer))};
  }

  void barrier(const Draw& draw) { add_call(HVDRUN_BARRIER, draw); }

  const int32_t rank_ = property(HVDRUN_RANK);
  std::mt19937 shared_;
  std::mt19937 own_;
  std::map<int32_t, Ranks> sets_;
  std::vector<Call> calls_;
  int drawn_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) fail("usage: mix_worker SEED ROUNDS");
  check(hvdrun_init(nullptr));
  Mix mix(std::stoul(argv[1]));
  for (int rounds = std::stoi(argv[2]); rounds > 0; --rounds) mix.run_round();
  std::printf("all results are right, through %s\n", property(HVDRUN_MPI_ENABLED) ? "MPI" : "Gloo");
}
