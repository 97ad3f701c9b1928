#include "runtime/gpu/plan.h"

#include <gmock/gmock.h>

#include <random>

namespace hvdrun::gpu {
namespace {

TEST(CutIntoPacks, CoversEachTensorInOrderAndFitsTheBuffer) {
  std::mt19937_64 random(19);  // NOLINT(bugprone-random-generator-seed): the cases must repeat
  const std::vector<Item> items(12);
  for (int trial = 0; trial < 300; ++trial) {
    const size_t unit_bytes = size_t{1} << random() % 5;
    const size_t copies = 1 + random() % 100;
    Pack whole;
    for (const Item& item : items) whole.push_back({&item, 0, random() % (1 << random() % 26)});

    std::vector<size_t> covered(items.size());
    for (const Pack& pack : cut_into_packs(whole, unit_bytes, copies)) {
      size_t bytes = 0;
      for (const Piece& piece : pack) {
        ASSERT_EQ(piece.begin, std::exchange(covered[piece.item - items.data()], piece.end));
        ASSERT_EQ(piece.begin % 16, 0);
        bytes += copies * padded((piece.end - piece.begin) * unit_bytes);
      }
      ASSERT_GT(bytes, 0);
      ASSERT_LE(bytes, Schedule::kMostScratchBytes);
    }
    for (size_t index = 0; index < items.size(); ++index)
      ASSERT_EQ(covered[index], whole[index].end);
  }
}

}  // namespace
}  // namespace hvdrun::gpu
