#include "base/event_loop.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/fd.h"

namespace hvdrun {
namespace {

using namespace std::chrono_literals;

TEST(FdWatcher, KeepsCallingWhileBytesAreLeftAndMayDestroyItself) {
  EventLoop loop;
  const Pipe pipe = make_pipe();
  ASSERT_TRUE(write_all(pipe.write.get(), "abc"));
  std::string seen;
  auto watcher = std::make_unique<FdWatcher>(loop, pipe.read.get());
  watcher->on_readable([&] {
    char byte = 0;
    ASSERT_EQ(::read(pipe.read.get(), &byte, 1), 1);
    seen += byte;
    if (seen.size() < 3) return;
    watcher.reset();
    loop.stop();
  });
  loop.run();
  EXPECT_EQ(seen, "abc");
}

TEST(FdWatcher, StaysArmedAfterItsCallbackThrows) {
  EventLoop loop;
  const Pipe pipe = make_pipe();
  ASSERT_TRUE(write_all(pipe.write.get(), "a"));
  int calls = 0;
  FdWatcher watcher(loop, pipe.read.get());
  watcher.on_readable([&] {
    if (++calls == 1) throw Error("first call");
    loop.stop();
  });
  EXPECT_THROW(loop.run(), Error);
  Timer give_up(loop);
  give_up.after(20s, [&] { loop.stop(); });
  loop.run();
  EXPECT_EQ(calls, 2);
}

TEST(EventLoop, RunsAgainAfterItsOnlyCallbackThrows) {
  EventLoop loop;
  loop.post([] { throw Error("the only callback"); });
  EXPECT_THROW(loop.run(), Error);
  bool called = false;
  loop.post([&] {
    called = true;
    loop.stop();
  });
  loop.run();
  EXPECT_TRUE(called);
}

TEST(Timer, ArmingAgainReplacesTheEarlierCall) {
  EventLoop loop;
  Timer timer(loop);
  std::string seen;
  timer.after(0ms, [&] { seen += "first"; });
  timer.after(1ms, [&] {
    seen += "second";
    loop.stop();
  });
  loop.run();
  EXPECT_EQ(seen, "second");
}

TEST(SignalWatcher, ReportsTheSignal) {
  EventLoop loop;
  int seen = 0;
  const SignalWatcher watcher(loop, {SIGUSR1}, [&](int number) {
    seen = number;
    loop.stop();
  });
  ::raise(SIGUSR1);
  loop.run();
  EXPECT_EQ(seen, SIGUSR1);
}

}  // namespace
}  // namespace hvdrun
