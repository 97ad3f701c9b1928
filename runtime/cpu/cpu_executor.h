#pragma once

#include "runtime/cpu/collectives.h"
#include "runtime/ops/executor.h"

namespace hvdrun::runtime {

/// Runs batches on tensors in host memory. It handles scaling, fusion and the result buffers, and
/// leaves the communication to Collectives.
class CpuExecutor : public Executor {
 public:
  /// In `roster`, a "host" must be a group of ranks that share memory.
  CpuExecutor(Fabric& fabric, const Roster& roster, int rank)
      : fabric_(fabric), collectives_(fabric, roster, rank), rank_(rank) {}

  void run(const Work& work) override;
  /// Makes a current or later run() throw soon. Called from any thread; does not block.
  void abort() { fabric_.abort(); }
  [[nodiscard]] std::string_view route(const Work& work) const override;

  /// For use by another executor, from inside that executor's run().
  Collectives& collectives() { return collectives_; }

 private:
  /// One tensor of a batch. `in` and `out` are null on a rank that is in a join.
  struct Item {
    const Task* task;
    size_t index;
    const TensorInfo* info;
    const std::byte* in;
    std::byte* out;
    Reduction reduction;
  };
  using Items = std::vector<Item>;

  [[nodiscard]] Items items_of(const Work& work) const;
  /// Writes the input times its prescale, or the reduction's identity on a rank that is in a join.
  static void load(const Item& item, std::byte* data);
  void allreduce_all(const Members& members, const Items& items);
  void allreduce(const Members& members, Items items);
  void average_integers(const Members& members, const Items& items);
  void adasum(const Members& members, const Item& item);
  void broadcast_all(const Members& members, const Items& items);
  void broadcast(const Members& members, const Items& pack);
  void allgather(const Members& members, const Items& items);
  void alltoall(const Members& members, const Item& item);
  void reducescatter(const Members& members, const Item& item);
  void point_to_point(const Items& items);

  Fabric& fabric_;
  Collectives collectives_;
  int rank_;
  Buffer staging_;
};

}  // namespace hvdrun::runtime
