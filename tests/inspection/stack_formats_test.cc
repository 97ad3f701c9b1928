#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "launcher/agent/hook/signal_dump.h"
#include "launcher/agent/inspection/py_spy_output.h"

namespace hvdrun::agent {
namespace {

using protocol::ThreadStack;
using testing::HasSubstr;

constexpr std::string_view kPySpyDump = R"([
  {"thread_name": null, "os_thread_id": null, "frames": [
    {"name": "_serve", "filename": "/tmp/x/_hvdrun_hook/server.py", "line": 3}]},
  {"thread_name": "saver", "os_thread_id": null, "frames": [
    {"name": "Thread.run", "filename": "/usr/lib/python3.11/threading.py", "line": 9}]},
  {"thread_name": null, "os_thread_id": null, "frames": [
    {"name": "<module>", "filename": "train.py", "line": 6}]}])";

TEST(PySpyOutput, TheMainThreadComesFirstAndTheHooksIsLeftOut) {
  const std::vector<ThreadStack> expected{
      {"MainThread", {{"train.py", 6, "<module>", false}}},
      {"saver", {{"/usr/lib/python3.11/threading.py", 9, "run", true}}}};
  EXPECT_EQ(parse_py_spy_dump(kPySpyDump, 1), expected);
}

TEST(PySpyOutput, AnythingElseGivesNoThreads) {
  for (const char* text : {"", "[]", "7", "[7]", R"({"a": 1})", R"([{"frames": 1}])"}) {
    EXPECT_TRUE(parse_py_spy_dump(text, 1).empty()) << text;
  }
  EXPECT_TRUE(parse_py_spy_dump(kPySpyDump.substr(0, 200), 1).empty());
}

TEST(PySpyOutput, AFailureNamesItsRemedy) {
  const std::string denied = "Permission Denied: Try running again with elevated permissions";
  EXPECT_THAT(explain_py_spy_failure(kPySpyMissing, "2"), HasSubstr("pip install py-spy"));
  EXPECT_THAT(explain_py_spy_failure(denied, "2"), HasSubstr("ptrace_scope is 2"));
  EXPECT_THAT(explain_py_spy_failure(denied, "3"), HasSubstr("ptrace_scope is 3"));
  EXPECT_THAT(explain_py_spy_failure(denied, ""), HasSubstr("CAP_SYS_PTRACE"));
  EXPECT_EQ(explain_py_spy_failure("Error: no version\n\nCaused by:", "1"),
            "py-spy failed: Error: no version");
  EXPECT_FALSE(is_worth_retrying(denied));
  EXPECT_FALSE(is_worth_retrying(kPySpyMissing));
  EXPECT_TRUE(is_worth_retrying("Error: Failed to copy PyCodeObject"));
}

constexpr std::string_view kFaulthandlerDump =
    R"(Thread 0x0000000c [saver] (most recent call first):
  File "/env/site-packages/a.py", line ??? in save
  ...

Current thread 0x0000000b (most recent call first):
  File "/tmp/x/_hvdrun_hook/server.py", line 3 in _serve

Thread 0x0000000a (most recent call first):
  File "/home/\xe9t\xe9 in \u20ac/a\x.py", line 6 in \U0001d4bb
)";

TEST(FaulthandlerOutput, NamesAreDecodedAndTheHooksThreadIsLeftOut) {
  const std::vector<ThreadStack> expected{
      {"MainThread", {{"/home/été in €/a\\x.py", 6, "𝒻", false}}},
      {"unnamed", {{"/env/site-packages/a.py", 0, "save", true}}}};
  EXPECT_EQ(parse_faulthandler_dump(kFaulthandlerDump, 0xa), expected);
  const std::string once(kFaulthandlerDump);
  EXPECT_EQ(parse_faulthandler_dump(once + once, 0xa), expected);
}

TEST(FaulthandlerOutput, ADumpThatEndsBeforeTheMainThreadGivesNothing) {
  for (size_t size = 0; size <= kFaulthandlerDump.rfind(" in "); ++size) {
    EXPECT_TRUE(parse_faulthandler_dump(kFaulthandlerDump.substr(0, size), 0xa).empty()) << size;
  }
}

}  // namespace
}  // namespace hvdrun::agent
