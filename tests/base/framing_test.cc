#include "base/framing.h"

#include <gtest/gtest.h>

#include <vector>

namespace hvdrun::wire {
namespace {

TEST(Framing, FramesArriveWholeHoweverTheStreamIsCut) {
  const std::vector<std::string> frames = {"first", "", std::string(100, 'x'), encode(int64_t{7})};
  for (size_t piece = 1; piece < 140; ++piece) {
    FrameWriter writer;
    for (size_t i = 0; i < 3; ++i) writer.add(frames[i]);
    writer.add_encoded(int64_t{7});
    FrameReader reader(100);
    std::vector<std::string> received;
    while (!writer.empty()) {
      const std::string_view bytes = writer.unsent().substr(0, piece);
      reader.append(bytes);
      writer.consume(bytes.size());
      while (const auto frame = reader.next()) received.emplace_back(*frame);
    }
    EXPECT_EQ(received, frames) << "in pieces of " << piece;
  }
}

TEST(FrameReader, AsksForNoByteBeyondTheNextFrame) {
  FrameReader reader(100);
  EXPECT_EQ(reader.missing(), 4U);
  reader.append(encode(uint32_t{3}) + "a");
  EXPECT_EQ(reader.missing(), 2U);
  reader.append("bc");
  EXPECT_EQ(reader.missing(), 0U);
  EXPECT_EQ(reader.next(), "abc");
}

TEST(FrameReader, RefusesALengthOverItsLimitBeforeTheBytesArrive) {
  FrameReader reader(100);
  reader.append(encode(uint32_t{101}));
  EXPECT_THROW(reader.next(), Malformed);
  EXPECT_THROW(static_cast<void>(reader.missing()), Malformed);
}

}  // namespace
}  // namespace hvdrun::wire
