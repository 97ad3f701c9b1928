#include "launcher/output/screen.h"

#include <gtest/gtest.h>

#include <random>

namespace hvdrun::launcher {
namespace {

/// The window has no room for bars, so `text` holds only what stays on the screen for good.
struct FinishedText {
  void add(std::string_view bytes, int source = 0) { screen.add(source, "> ", bytes, text); }
  void settle() {
    for (int tick = 0; tick <= BarRows::kSettleTicks; ++tick) screen.tick(text);
  }
  const std::string& end() {
    screen.flush_all(text);
    return text;
  }

  Screen screen{{.terminal = true}, [] { return WindowSize{1, 80}; }};
  std::string text;
};

std::string finished(std::string_view bytes) {
  FinishedText output;
  output.add(bytes);
  return output.end();
}

TEST(Screen, OnlyTheLastStateOfABarStays) {
  EXPECT_EQ(finished("\r1%\r2%\nnext\n"), "> 2%\n> next\n");
  EXPECT_EQ(finished("1%\r2%\r"), "> 2%\n");
  EXPECT_EQ(finished("1%\b\b\r2%\b\b"), "> 2%\n");
  EXPECT_EQ(finished("\rwait |\b/\b-\n"), "> wait -\n");
  EXPECT_EQ(finished("\x1b[2K\x1b[1G1%\x1b[2K\x1b[1G2%\n"), "> 2%\n");
  EXPECT_EQ(finished("\r1%\r  \r"), "");
}

TEST(Screen, AFinishedBarDoesNotWaitForMoreOutput) {
  FinishedText output;
  output.add("\r1%\r2%\n");
  output.settle();
  EXPECT_EQ(output.text, "> 2%\n");
  EXPECT_FALSE(output.screen.tick(output.text));
}

TEST(Screen, ABarOnStderrEndsBeforeTheNextLineOnStdout) {
  FinishedText output;
  output.add("\r100%\n", 1);
  output.add("done\n", 0);
  EXPECT_EQ(output.text, "> 100%\n> done\n");
}

TEST(Screen, ABlockThatIsSeldomRedrawnFromBelowIsRepeatedOnlyOnce) {
  FinishedText output;
  output.add("a0\nb0\n");
  for (const char* block : {"\x1b[2Aa1\nb1\n", "\x1b[2Aa2\nb2\n", "\x1b[2Aa3\nb3\n"}) {
    output.add(block);
    output.settle();
  }
  output.add("end\n");
  EXPECT_EQ(output.end(), "> a0\n> b0\n> a3\n> b3\n> end\n");
}

TEST(Screen, AVeryLongRowIsPassedOn) {
  FinishedText output;
  const std::string row(100000, 'x');
  output.add("\r" + row);
  output.settle();
  EXPECT_EQ(output.text, "> " + row);
}

TEST(Screen, NoOrdinaryLineIsLostWhereverTheBytesAreCut) {
  const std::string bars[] = {"\rbar\r   \r", "\rbar\n\rinner\x1b[A\n\r     \x1b[A\r   \r",
                              "bar\r\x1b[K", "\r\x1b[32mbar\x1b[0m\r\x1b[2K", ""};
  std::minstd_rand random(1);
  for (int round = 0; round < 300; ++round) {
    std::string bytes;
    std::string expected;
    for (int line = 0; line < 20; ++line) {
      bytes += bars[random() % std::size(bars)] + "line " + std::to_string(line) + "\n";
      expected += "> line " + std::to_string(line) + "\n";
    }
    FinishedText output;
    for (size_t at = 0, length = 0; at < bytes.size(); at += length) {
      length = 1 + random() % 12;
      output.add(bytes.substr(at, length));
    }
    ASSERT_EQ(output.end(), expected) << round;
  }
}

TEST(Screen, RandomControlCodesLeaveNoBarBehind) {
  const std::string pieces[] = {"\r", "\n", "\b",    "\x1b",   "[",      "A",      "B",    "K", "J",
                                "9",  "m",  "\x1b[", "\x1b[A", "\x1b[B", "\x1b[J", "\xe5", "字"};
  std::minstd_rand random(2);
  for (int round = 0; round < 200; ++round) {
    const WindowSize size{static_cast<int>(1 + random() % 4), static_cast<int>(1 + random() % 9)};
    Screen screen({.terminal = true}, [size] { return size; });
    std::string out;
    for (int step = 0; step < 200; ++step) {
      screen.add(static_cast<int>(random() % 3), "> ", pieces[random() % std::size(pieces)], out);
      if (random() % 3 == 0) screen.tick(out);
    }
    screen.flush_all(out);
    out.clear();
    ASSERT_FALSE(screen.tick(out));
    screen.end_line(out);
    ASSERT_TRUE(out.empty() || out == "\n") << round;
  }
}

TEST(ScreenText, ARowIsCutByColumnsAndKeepsOnlyItsColours) {
  EXPECT_EQ(fit_to_width("a字字", 4), "a字");
  EXPECT_EQ(fit_to_width("e\u0301xy", 2), "e\u0301x");
  EXPECT_EQ(fit_to_width("\x1b[31mabc", 2), "\x1b[31mab\x1b[0m");
  EXPECT_EQ(fit_to_width("a\x1b[2J\x1b]0;title\a\tb", 9), "a b");
}

}  // namespace
}  // namespace hvdrun::launcher
