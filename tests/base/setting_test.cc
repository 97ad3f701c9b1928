#include "base/setting.h"

#include <gmock/gmock.h>

#include "base/error.h"

namespace hvdrun {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

auto is_refused(const std::string& allowed) {
  return testing::ThrowsMessage<InputError>(
      testing::AllOf(testing::StartsWith("NAME: "), testing::HasSubstr(allowed)));
}

TEST(Setting, ASwitchIsReadInItsUsualSpellings) {
  for (const char* text : {"1", "true", "True", "YES", " on\r\n"}) {
    EXPECT_TRUE(read_switch("NAME", text)) << text;
  }
  for (const char* text : {"0", "false", "FALSE", "No", "off "}) {
    EXPECT_FALSE(read_switch("NAME", text)) << text;
  }
  for (const char* text : {"2", "-1", "1x", "enable", " "}) {
    EXPECT_THAT([&] { read_switch("NAME", text); }, is_refused("true or false")) << text;
  }
}

TEST(Setting, AWholeNumberIsReadWholeOrNotAtAll) {
  EXPECT_EQ(read_whole_number("NAME", " +42 "), 42);
  for (const char* text : {"4x", "1.5", "-1", "1,000", "0x10", "99999999999999999999"}) {
    EXPECT_THAT([&] { read_whole_number("NAME", text); }, is_refused("0 or more")) << text;
  }
  EXPECT_THAT([] { read_whole_number("NAME", "9", 0, 8); }, is_refused("limit of 8"));
}

TEST(Setting, ATimeIsInSecondsUnlessItHasAUnit) {
  const std::pair<const char*, Duration> cases[] = {
      {"90", 90s},  {"0.5", 500ms}, {"1e3", 1000s},       {"250ms", 250ms},
      {"30S", 30s}, {"5m", 5min},   {"1.5 hours", 90min}, {"1d", 24h}};
  for (const auto& [text, time] : cases) EXPECT_EQ(read_duration("NAME", text), time) << text;
  for (const char* text : {"-1", "soon", "nan", "1,5", "1h30m", "1:30", "s"}) {
    EXPECT_THAT([&] { read_duration("NAME", text); }, is_refused("ms, s, m, h or d")) << text;
  }
  EXPECT_THAT([] { read_duration("NAME", "1", 2, 60); }, is_refused("2 to 60"));
  EXPECT_THAT([] { read_duration("NAME", "2m", 2, 60); }, is_refused("limit of 60"));
}

TEST(Setting, AnEndlessTimeDoesNotOverflowTheClock) {
  for (const char* text : {"99999999999999999999", "inf"}) {
    EXPECT_EQ(read_duration("NAME", text), std::chrono::seconds(kUnbounded)) << text;
  }
}

TEST(Setting, ASizeIsInBytesUnlessItHasAUnit) {
  const std::pair<const char*, size_t> cases[] = {
      {"0", 0}, {"67108864", 64 << 20}, {"4k", 4096}, {"64 MB", 64 << 20}, {"1.5GiB", 3 << 29}};
  for (const auto& [text, bytes] : cases) EXPECT_EQ(read_bytes("NAME", text), bytes) << text;
  for (const char* text : {"-1", "0.5", "1,024", "64Q", "64*1024"}) {
    EXPECT_THAT([&] { read_bytes("NAME", text); }, is_refused("64M")) << text;
  }
}

TEST(Setting, AListKeepsItsOrder) {
  EXPECT_THAT(read_index_list("NAME", "8, 0,2-4"), ElementsAre(8, 0, 2, 3, 4));
  for (const char* text : {"0;4", "-1", "4-2", "all"}) {
    EXPECT_THAT([&] { read_index_list("NAME", text); }, is_refused("0,4,8-11")) << text;
  }
}

TEST(Setting, APortRangeHasTwoPortsInOrder) {
  EXPECT_THAT(read_port_range("NAME", "7000 - 7009"), testing::Pair(7000, 7009));
  EXPECT_THAT(read_port_range("NAME", "7000:7000"), testing::Pair(7000, 7000));
  EXPECT_THAT([] { read_port_range("NAME", "7000"); }, is_refused("LOW-HIGH"));
  EXPECT_THAT([] { read_port_range("NAME", "7009-7000"); }, is_refused("7009 to 65535"));
  EXPECT_THAT([] { read_port_range("NAME", "7000-70000"); }, is_refused("65535"));
}

}  // namespace
}  // namespace hvdrun
