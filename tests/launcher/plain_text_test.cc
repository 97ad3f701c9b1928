#include "base/plain_text.h"

#include <gtest/gtest.h>

#include "base/text.h"
#include "launcher/hosts/health_check.h"

namespace hvdrun::launcher {
namespace {

TEST(PlainText, DropsWholeSequencesAndKeepsTheWords) {
  EXPECT_EQ(plain_text("\033[1;31mred\033[0m\033[?25l\033(B\033c"), "red");
  EXPECT_EQ(plain_text("\033]0;title\aa\033]8;;link\033\\b"), "ab");
  EXPECT_EQ(plain_text("a\033]never closed\nb\033[\nc\033"), "a\nb\nc");
  EXPECT_EQ(plain_text("a\b\r\x7f\u009b\tgrün £\n"), "a\tgrün £\n");
  EXPECT_EQ(last_line("first\n\033[31mlast\033[0m\n"), "last");
}

TEST(PlainText, IsWhatAHealthCheckShows) {
  EXPECT_EQ(health_problem({}, {.code = 1, .output = "\033[2J\n\033[31mGPU 3\033[0m is gone\n"}),
            "its health check exited with code 1\n    GPU 3 is gone");
}

}  // namespace
}  // namespace hvdrun::launcher
