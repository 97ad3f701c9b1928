#include "launcher/join/follower_acceptor.h"

#include <unistd.h>

#include <cerrno>
#include <optional>

#include "base/framing.h"

namespace hvdrun::launcher {
namespace {

constexpr auto kWaitLimit = std::chrono::seconds(20);
// A follower that is dropped calls again.
constexpr size_t kMostCallers = 256;
constexpr size_t kLongestGreeting = size_t{16} << 20;

}  // namespace

struct FollowerAcceptor::Caller {
  explicit Caller(EventLoop& loop) : deadline(loop) {}

  Connection connection;
  std::optional<FdWatcher> watcher;
  wire::FrameReader frames{kLongestGreeting};
  Timer deadline;
};

FollowerAcceptor::FollowerAcceptor(EventLoop& loop, net::Listener listener, std::string key,
                                   Callbacks callbacks)
    : loop_(loop),
      credentials_{.is_server = true, .shared_key = std::move(key)},
      callbacks_(std::move(callbacks)),
      acceptor_(loop, std::move(listener),
                {.accepted = [this](Fd socket) { admit(std::move(socket)); },
                 .exhausted = [this](int /*error*/) { drop_oldest(); }}) {}

FollowerAcceptor::~FollowerAcceptor() = default;

void FollowerAcceptor::drop_oldest() {
  if (!callers_.empty()) callers_.pop_front();
}

void FollowerAcceptor::admit(Fd socket) {
  if (callers_.size() >= kMostCallers) drop_oldest();
  const auto caller = callers_.emplace(callers_.end(), loop_);
  caller->deadline.after(kWaitLimit, [this, caller] { callers_.erase(caller); });
  caller->connection.tunnel = std::make_unique<transport::TlsTunnel>(
      loop_, std::move(socket), credentials_,
      [this, caller](const std::string& error) { handshake_done(caller, error.empty()); });
}

void FollowerAcceptor::handshake_done(CallerIterator caller, bool proven) {
  Connection& connection = caller->connection;
  if (!proven) {
    const bool keys_differ = connection.tunnel->keys_differ();
    callers_.erase(caller);
    if (keys_differ) callbacks_.wrong_key();
    return;
  }
  connection.stream = connection.tunnel->open();
  set_nonblocking(connection.stream.get());
  caller->watcher.emplace(loop_, connection.stream.get());
  caller->watcher->on_readable([this, caller] { read_greeting(caller); });
}

// It reads no byte past the greeting, since the rest belongs to whoever takes the connection.
void FollowerAcceptor::read_greeting(CallerIterator caller) {
  std::optional<Greeting> greeting;
  try {
    const size_t wanted = caller->frames.missing();
    const ssize_t got =
        ::read(caller->connection.stream.get(), caller->frames.prepare(wanted), wanted);
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (got > 0) {
      caller->frames.commit(got);
      const auto frame = caller->frames.next();
      if (!frame) return;
      greeting = wire::decode<Greeting>(*frame);
    }
  } catch (const wire::Malformed&) {
    greeting.reset();
  }
  caller->watcher.reset();
  Connection connection = std::move(caller->connection);
  callers_.erase(caller);
  if (greeting) callbacks_.greeted(*greeting, std::move(connection));
}

}  // namespace hvdrun::launcher
