#include "base/net.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <thread>

namespace hvdrun::net {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr char kLoopback[] = "127.0.0.1";

Fd connect_to(const std::string& host, int port, Duration limit = 20s,
              const InterruptCheck& check = {}) {
  EventLoop loop;
  return connect(loop, host, port, limit, check);
}

/// Its queue is full, so the kernel ignores further attempts to connect.
struct SilentListener {
  SilentListener() {
    ::listen(listener.socket.get(), 0);
    queued = connect_to(kLoopback, listener.port);
  }
  Listener listener = listen(kLoopback);
  Fd queued;
};

/// Meanwhile this process can open no descriptor.
class NoDescriptors {
 public:
  NoDescriptors() {
    ::getrlimit(RLIMIT_NOFILE, &before_);
    const rlimit none{0, before_.rlim_max};
    ::setrlimit(RLIMIT_NOFILE, &none);
  }
  ~NoDescriptors() { ::setrlimit(RLIMIT_NOFILE, &before_); }

 private:
  rlimit before_{};
};

/// Makes the calling thread see a kernel without IPv6.
bool refuse_ipv6_sockets() {
  sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AF_INET6, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EAFNOSUPPORT),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const sock_fprog program{std::size(steps), steps};
  return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

TEST(Net, NoSocketSurvivesAnExec) {
  const Listener listener = listen("");
  const Fd caller = connect_to("localhost", listener.port);
  const Fd accepted = accept(listener.socket.get());
  for (const Fd* socket : {&listener.socket, &caller, &accepted}) {
    EXPECT_EQ(::fcntl(socket->get(), F_GETFD), FD_CLOEXEC);
  }
}

TEST(Net, AnIpv4CallerOfAListenerOnAllAddressesReadsAsIpv4) {
  const Listener listener = listen("");
  const Fd caller = connect_to(kLoopback, listener.port);
  EXPECT_EQ(local_endpoint(accept(listener.socket.get())).text, kLoopback);
}

TEST(Net, AHostWithoutIpv6ListensAndConnects) {
  std::jthread([] {
    if (!refuse_ipv6_sockets()) GTEST_SKIP() << "this kernel has no seccomp filters";
    const Listener listener = listen("");
    EXPECT_EQ(local_endpoint(listener.socket).text, "0.0.0.0");
    EventLoop loop;
    const Dial dial(loop, {{"::1", listener.port}, {kLoopback, listener.port}}, [&](Fd, int error) {
      EXPECT_EQ(error, 0);
      loop.stop();
    });
    loop.run();
  }).join();
}

TEST(Listen, SkipsAPortThatIsTakenAndNamesOneThatItCannotHave) {
  const Listener taken = listen(kLoopback);
  EXPECT_GT(listen(kLoopback, taken.port, 65535).port, taken.port);
  EXPECT_THAT([&] { listen(kLoopback, taken.port, taken.port); },
              ThrowsMessage<Error>(
                  HasSubstr(std::to_string(taken.port) + " of 127.0.0.1: Address already in use")));
}

TEST(Dial, GoesOnToTheNextEndpointWhileOneIsSilent) {
  const SilentListener silent;
  const Listener answering = listen(kLoopback);
  EventLoop loop;
  Fd connected;
  const Dial dial(loop, {{kLoopback, silent.listener.port}, {kLoopback, answering.port}},
                  [&](Fd socket, int /*error*/) {
                    connected = std::move(socket);
                    loop.stop();
                  });
  loop.run();
  EXPECT_TRUE(connected);
  EXPECT_TRUE(accept(answering.socket.get()));
}

TEST(Dial, ReportsARefusalRatherThanALaterFailure) {
  const int closed_port = listen(kLoopback).port;
  EventLoop loop;
  const Dial dial(loop, {{kLoopback, closed_port}, {"not an address", 1}}, [&](Fd, int error) {
    EXPECT_EQ(error, ECONNREFUSED);
    loop.stop();
  });
  loop.run();
}

TEST(Net, ALookupOrDialThatIsDestroyedNeverCallsBack) {
  const Listener listener = listen(kLoopback);
  EventLoop loop;
  {
    const Lookup lookup(loop, kLoopback, 1, AF_UNSPEC, [](const auto&) { ADD_FAILURE(); });
    const Dial dial(loop, {{kLoopback, listener.port}}, [](Fd, int) { ADD_FAILURE(); });
  }
  EXPECT_TRUE(connect(loop, kLoopback, listener.port, 20s, {}));
}

TEST(Connect, EndsAtItsLimitOrWhenInterrupted) {
  const SilentListener silent;
  const int port = silent.listener.port;
  EXPECT_THAT([&] { connect_to(kLoopback, port, 10ms); },
              ThrowsMessage<ConnectError>(HasSubstr("timed out")));
  EXPECT_THAT([&] { connect_to(kLoopback, port, Duration::max(), [] { throw Error("Ctrl-C"); }); },
              ThrowsMessage<Error>(HasSubstr("Ctrl-C")));
}

TEST(Net, RunningOutOfDescriptorsIsAnErrorThatSaysSo) {
#ifdef __SANITIZE_ADDRESS__  // The asan preset, which also has UBSan.
  GTEST_SKIP() << "UBSan opens a pipe to check an object's type, and reports a fault if it cannot";
#endif
  const Listener listener = listen(kLoopback);
  EventLoop loop;
  const auto says_so = ThrowsMessage<Error>(HasSubstr("Too many open files"));
  const auto without_descriptors = [](auto step) {
    return [step] {
      const NoDescriptors none;
      step();
    };
  };
  EXPECT_THAT(without_descriptors([] { listen(""); }), says_so);
  EXPECT_THAT(without_descriptors([&] { connect_to(kLoopback, listener.port); }), says_so);
  EXPECT_THAT(without_descriptors([&] { connect(loop, kLoopback, listener.port, 20s, {}); }),
              says_so);
}

TEST(Acceptor, PausesWithoutDescriptorsAndThenTakesTheWaitingCaller) {
  EventLoop loop;
  std::optional<NoDescriptors> none;
  std::vector<TimePoint> tries;
  const Acceptor acceptor(loop, listen(kLoopback),
                          {.accepted = [&](Fd /*socket*/) { loop.stop(); },
                           .exhausted =
                               [&](int error) {
                                 EXPECT_EQ(error, EMFILE);
                                 tries.push_back(Clock::now());
                                 if (tries.size() == 2) none.reset();
                               }});
  const Fd caller = connect_to(kLoopback, acceptor.port());
  const TimePoint start = Clock::now();
  none.emplace();
  loop.run();
  ASSERT_EQ(tries.size(), 2U);
  EXPECT_GE(tries[1] - start, Acceptor::kPause);
}

}  // namespace
}  // namespace hvdrun::net
