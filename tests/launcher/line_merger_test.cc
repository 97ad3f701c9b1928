#include "launcher/output/line_merger.h"

#include <gtest/gtest.h>

#include <random>

namespace hvdrun::launcher {
namespace {

struct MergedOutput {
  explicit MergedOutput(LineMerger::Options options = {}) : merger(options) {}
  void add(char source, std::string_view bytes) {
    merger.add(source, std::string{source, ':'}, bytes, text);
  }
  void rest() {
    while (merger.tick(text)) continue;
  }

  LineMerger merger;
  std::string text;
};

TEST(LineMerger, ALineThatKeepsGrowingIsShownInTime) {
  MergedOutput screen;
  for (int tick = 0; tick <= LineMerger::kPatientTicks; ++tick) {
    screen.add('a', ".");
    screen.merger.tick(screen.text);
  }
  EXPECT_EQ(screen.text, "a:" + std::string(LineMerger::kPatientTicks + 1, '.'));
}

TEST(LineMerger, ALongLineThatIsCutShortIsNotRepeated) {
  MergedOutput screen;
  const std::string dots(5000, '.');
  screen.add('a', dots);
  screen.rest();
  screen.add('b', "other\n");
  screen.add('a', "done\n");
  EXPECT_EQ(screen.text, "a:" + dots + "\nb:other\na:done\n");
}

TEST(LineMerger, AnUnfinishedLineWaitsAWhileForItsEnd) {
  MergedOutput screen;
  screen.add('a', "first ");
  for (int tick = 0; tick < LineMerger::kPatientTicks; ++tick) screen.merger.tick(screen.text);
  screen.add('b', "other\n\n");
  screen.add('a', "half\n");
  EXPECT_EQ(screen.text, "b:other\nb:\na:first half\n");
}

TEST(LineMerger, CrLfIsOneEndingEvenWhenSplitOrInterrupted) {
  MergedOutput screen;
  screen.add('a', "one\r\n\r\ntwo\r");
  screen.add('b', "other\n");
  screen.add('a', "\nthree\n");
  EXPECT_EQ(screen.text, "a:one\r\na:\r\na:two\r\nb:other\na:three\n");
}

TEST(LineMerger, AProgressBarShowsItsLatestState) {
  MergedOutput screen;
  screen.add('a', "10%\r20%");
  screen.rest();
  EXPECT_EQ(screen.text, "a:10%\ra:20%");
  screen.add('a', "\r30%\n");
  EXPECT_EQ(screen.text, "a:10%\ra:20%\ra:30%\n");
}

TEST(LineMerger, APromptOnATerminalIsRepeatedWholeIfCutShort) {
  MergedOutput screen({.terminal = true});
  screen.add('a', "loading... ");
  screen.rest();
  screen.add('b', "other\n");
  screen.add('a', "done\n");
  EXPECT_EQ(screen.text, "a:loading... \nb:other\na:loading... done\n");
}

TEST(LineMerger, BarsOnATerminalShareOneLine) {
  MergedOutput screen({.terminal = true});
  screen.add('a', "1%\r");
  screen.add('b', "2%\r");
  screen.text.clear();
  screen.add('a', "3%\r");
  EXPECT_EQ(screen.text, "\r\x1b[Ka:3%\r");
}

TEST(LineMerger, AnEndlessLineIsNotKept) {
  MergedOutput screen({.longest_line = 4});
  screen.add('a', "12345");
  EXPECT_EQ(screen.text, "a:12345");
  screen.add('a', "67\n");
  EXPECT_EQ(screen.text, "a:1234567\n");
}

TEST(LineMerger, LastWordsWithoutANewlineStayApart) {
  MergedOutput screen;
  screen.add('a', "one");
  screen.add('b', "two");
  screen.merger.flush_all(screen.text);
  screen.add('b', "again\n");
  EXPECT_EQ(screen.text, "a:one\nb:two\nb:again\n");
}

TEST(LineMerger, OneSourceWithoutAPrefixPassesUnchanged) {
  std::minstd_rand random(1);
  for (int round = 0; round < 300; ++round) {
    LineMerger merger({.terminal = round % 2 == 0, .longest_line = 5});
    std::string in;
    std::string out;
    for (int piece = 0; piece < 20; ++piece) {
      std::string bytes(random() % 6, 0);
      for (char& byte : bytes) byte = "\r\nab\xff"[random() % 6];
      in += bytes;
      merger.add(0, "", bytes, out);
      if (random() % 2) merger.tick(out);
    }
    merger.flush_all(out);
    ASSERT_EQ(out, in);
  }
}

}  // namespace
}  // namespace hvdrun::launcher
