#include "runtime/control/link.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "runtime/control/shared_memory.h"
#include "runtime/control/socket.h"
#include "runtime/ops/peer_failure.h"

namespace hvdrun::runtime {
namespace {

constexpr uint32_t kMaxMessageBytes = 1U << 30;

class TcpLink : public Link {
 public:
  TcpLink(Fd connected, Duration timeout) : Link(std::move(connected)), silence_limit_(timeout) {
    keep_alive(socket(), timeout);
    // Disable the kernel's timeout, which would also end the link to a rank that is only stopped.
    const int never = 0;
    ::setsockopt(socket(), IPPROTO_TCP, TCP_USER_TIMEOUT, &never, sizeof never);
    const int on = 1;
    ::setsockopt(socket(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }

  [[nodiscard]] bool is_memory() const override { return false; }
  [[nodiscard]] bool host_answers() const override {
    tcp_info info{};
    socklen_t size = sizeof info;
    return ::getsockopt(socket(), IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
           info.tcpi_retransmits == 0 && (info.tcpi_probes == 0 || info.tcpi_last_ack_recv < 2000);
  }
  void check_silence() override {
    if (!is_unanswered(socket(), silence_limit_)) return;
    note_error(ETIMEDOUT);
    ::shutdown(socket(), SHUT_RDWR);
  }
  void on_socket_ready() override { readable_ = true; }

 private:
  size_t write_some(std::string_view bytes) override {
    const ssize_t sent = ::send(socket(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent >= 0) return sent;
    if (errno == EAGAIN || errno == EINTR) return 0;
    // The kernel gives an error only once. Reading then finds the end of the link, but not why.
    note_error(errno);
    return bytes.size();
  }

  void read_into(wire::FrameReader& inbox) override {
    char buffer[16384];
    while (readable_) {
      const std::string_view bytes = read_socket(buffer, sizeof buffer);
      inbox.append(bytes);
      readable_ = bytes.size() == sizeof buffer;
    }
  }

  Duration silence_limit_;
  bool readable_ = false;
};

class MemoryLink : public Link {
 public:
  struct Flags {
    alignas(64) std::atomic<bool> reader_polls;
    alignas(64) std::atomic<bool> writer_blocked;
  };
  static constexpr size_t kRingBytes = size_t{64} << 10;
  static constexpr size_t kDirectionBytes = sizeof(Flags) + Ring::footprint(kRingBytes);

  MemoryLink(Fd doorbell, const Fd& memory, bool first)
      : Link(std::move(doorbell)),
        memory_(memory, 2 * kDirectionBytes),
        out_(memory_.data() + (first ? 0 : kDirectionBytes)),
        in_(memory_.data() + (first ? kDirectionBytes : 0)) {}

  [[nodiscard]] bool is_memory() const override { return true; }
  void on_socket_ready() override {
    char rings[256];
    read_socket(rings, sizeof rings);
  }
  void want_wakeups(bool wanted) override { in_.flags.reader_polls = !wanted; }

 private:
  struct Direction {
    explicit Direction(std::byte* memory)
        : flags(*reinterpret_cast<Flags*>(memory)), ring(memory + sizeof(Flags), kRingBytes) {}
    Flags& flags;
    Ring ring;
  };

  size_t write_some(std::string_view bytes) override {
    std::span<std::byte> room = out_.ring.writable();
    if (room.empty()) {
      out_.flags.writer_blocked = true;
      room = out_.ring.writable();
      if (room.empty()) return 0;
    }
    const size_t size = std::min(room.size(), bytes.size());
    std::memcpy(room.data(), bytes.data(), size);
    out_.ring.wrote(size);
    if (!out_.flags.reader_polls && !out_.flags.reader_polls.exchange(true)) ring_doorbell();
    return size;
  }

  void read_into(wire::FrameReader& inbox) override {
    for (std::span<std::byte> bytes; !(bytes = in_.ring.readable()).empty();) {
      inbox.append({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
      in_.ring.consumed(bytes.size());
      if (in_.flags.writer_blocked && in_.flags.writer_blocked.exchange(false)) ring_doorbell();
    }
  }

  void ring_doorbell() const { ::send(socket(), "", 1, MSG_NOSIGNAL); }

  SharedMemory memory_;
  Direction out_;
  Direction in_;
};

}  // namespace

Link::Link(Fd socket) : socket_(std::move(socket)), inbox_(kMaxMessageBytes) {
  set_nonblocking(socket_.get());
}

void Link::flush() {
  while (!outbox_.empty()) {
    const size_t written = write_some(outbox_.unsent());
    if (written == 0) return;
    outbox_.consume(written);
  }
}

std::optional<std::string_view> Link::receive() {
  if (const auto message = inbox_.next()) return message;
  read_into(inbox_);
  return inbox_.next();
}

std::string_view Link::read_socket(char* buffer, size_t capacity) {
  const ssize_t got = ::recv(socket(), buffer, capacity, 0);
  if (got > 0) return {buffer, static_cast<size_t>(got)};
  if (got < 0 && (errno == EAGAIN || errno == EINTR)) return {};
  if (got < 0) note_error(errno);
  ended_ = timed_out() ? "its host does not answer (" + errno_text(*timeout_) + ")"
                       : "its process has ended";
  return {};
}

void Link::note_error(int code) {
  if (PeerFailure::kind_of(code) == PeerFailure::Kind::kUnreachable) timeout_ = code;
}

std::unique_ptr<Link> make_tcp_link(Fd socket, int timeout_seconds) {
  return std::make_unique<TcpLink>(std::move(socket), std::chrono::seconds(timeout_seconds));
}

Fd create_link_memory() { return SharedMemory::create(2 * MemoryLink::kDirectionBytes); }

std::unique_ptr<Link> make_memory_link(Fd socket, const Fd& memory, bool first) {
  return std::make_unique<MemoryLink>(std::move(socket), memory, first);
}

}  // namespace hvdrun::runtime
