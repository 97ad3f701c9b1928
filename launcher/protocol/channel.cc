#include "launcher/protocol/channel.h"

#include <unistd.h>

#include <algorithm>

#include "base/fd.h"

namespace hvdrun::protocol {
namespace {

constexpr size_t kMaxFrameBytes = size_t{64} << 20;
constexpr size_t kReadBytes = size_t{128} << 10;

}  // namespace

Channel::Channel(EventLoop& loop, int read_fd, int write_fd, Callbacks callbacks)
    : read_fd_(read_fd),
      write_fd_(write_fd),
      callbacks_(std::move(callbacks)),
      reader_(loop, read_fd),
      writer_(write_fd == read_fd ? nullptr : std::make_unique<FdWatcher>(loop, write_fd)),
      incoming_(kMaxFrameBytes),
      redelivery_(loop),
      release_(loop),
      heartbeat_(loop) {
  set_nonblocking(read_fd);
  set_nonblocking(write_fd);
  reader_.on_readable([this] { receive(); });
}

Channel::~Channel() { *alive_ = false; }

void Channel::send(std::string_view frame) {
  if (!writable_) return;
  const bool idle = outgoing_.empty() || holding_;
  outgoing_.add(frame);
  if (idle) flush();
}

void Channel::send_within(std::string_view frame, Duration delay) {
  if (!writable_) return;
  if (outgoing_.empty()) {
    holding_ = true;
    release_.after(delay, [this] { flush(); });
  }
  outgoing_.add(frame);
}

void Channel::when_flushed(EventLoop::Callback callback) {
  flushed_ = std::move(callback);
  flush();
}

void Channel::flush() {
  if (std::exchange(holding_, false)) release_.cancel();
  while (writable_ && !outgoing_.empty()) {
    const std::string_view bytes = outgoing_.unsent();
    const ssize_t count = ::write(write_fd_, bytes.data(), bytes.size());
    if (count >= 0) {
      outgoing_.consume(count);
    } else if (errno == EAGAIN) {
      return writer().on_writable([this] { flush(); });
    } else if (errno != EINTR) {
      // Keep reading: the other side's last messages may still be unread.
      writable_ = false;
    }
  }
  outgoing_.consume(outgoing_.unsent().size());
  writer().on_writable(nullptr);
  if (flushed_) std::exchange(flushed_, nullptr)();
}

void Channel::receive() {
  if (interrupted_) return deliver();
  const ssize_t count = ::read(read_fd_, incoming_.prepare(kReadBytes), kReadBytes);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (count <= 0) return end(End::kClosed);
  incoming_.commit(count);
  silence_ = {};
  deliver();
}

void Channel::deliver() {
  const auto alive = alive_;
  const auto on_frame = callbacks_.frame;
  interrupted_ = false;
  redelivery_.cancel();
  try {
    while (const auto frame = incoming_.next()) {
      if (!frame->empty()) on_frame(*frame);
      if (!*alive) return;
    }
  } catch (const wire::Malformed&) {
    if (*alive) end(End::kGarbled);
  } catch (...) {
    // If the loop is run again, the frames after this one must not wait for more bytes to arrive.
    if (*alive) {
      interrupted_ = true;
      redelivery_.after({}, [this] { deliver(); });
    }
    throw;
  }
}

void Channel::expect_heartbeats(Duration limit) {
  silence_limit_ = limit;
  silence_ = {};
  heartbeat_.cancel();
  if (limit > Duration::zero()) beat();
}

Duration Channel::heartbeat_interval(Duration limit) {
  return std::min<Duration>(limit / 8, std::chrono::seconds(1));
}

void Channel::beat() {
  if (silence_ > silence_limit_) return end(End::kSilent);
  if (outgoing_.empty()) send({});
  const Duration interval = heartbeat_interval(silence_limit_);
  heartbeat_.after(interval, [this, interval] {
    silence_ += interval;
    beat();
  });
}

void Channel::end(End how) {
  reader_.on_readable(nullptr);
  redelivery_.cancel();
  heartbeat_.cancel();
  writable_ = false;
  const auto alive = alive_;
  flush();
  if (*alive) std::exchange(callbacks_.ended, nullptr)(how);
}

}  // namespace hvdrun::protocol
