#include <gtest/gtest.h>

#include <cstdlib>

#include "launcher/agent/sync/receiving.h"
#include "launcher/sync/returned_files.h"

namespace hvdrun::sync {
namespace {

using Kind = Entry::Kind;

const Entry kFolder{.path = "a", .kind = Kind::kFolder};
const Entry kLink{.path = "a", .kind = Kind::kLink, .content = ".."};

TEST(Manifest, NoPathLeavesTheCopyOrPassesThroughALink) {
  EXPECT_NO_THROW(require_plain_tree({kFolder, {.path = "a/b"}, {.path = "..c"}}));
  for (const char* path : {"", "/b", "..", "../b", "a/..", "a/../b", "a//b", "a/", "./b", "c/b"}) {
    EXPECT_THROW(require_plain_tree({kFolder, {.path = path}}), wire::Malformed) << path;
  }
  EXPECT_THROW(require_plain_tree({{.path = std::string("..\0b", 4)}}), wire::Malformed);
  EXPECT_THROW(require_plain_tree({kLink, {.path = "a/b"}}), wire::Malformed);
  EXPECT_THROW(require_plain_tree({kFolder, kLink, {.path = "a/b"}}), wire::Malformed);
}

TEST(ReturnedFiles, OnlyWhatWasAskedForIsTakenAndNeverThroughALink) {
  std::string scratch = testing::TempDir() + "returned-XXXXXX";
  ASSERT_NE(::mkdtemp(scratch.data()), nullptr);
  ReturnedFiles files(scratch + "/host", {"a"});
  for (const char* path : {"b", "ab", "a/../../b"}) {
    EXPECT_THROW(files.add({{.path = path}}), wire::Malformed) << path;
  }
  files.add({kLink});
  EXPECT_THROW(files.add({{.path = "a/b"}}), Error);
  EXPECT_THROW(files.add({{.path = "a"}}), Error);
  EXPECT_FALSE(exists(scratch + "/b"));
  remove_tree(scratch);
}

}  // namespace
}  // namespace hvdrun::sync
