#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "base/framing.h"

namespace hvdrun::runtime {

/// An ordered message channel between a rank and the coordinator, or between neighbours in the
/// agreement tree. No call blocks. The link's socket becomes readable when there is work to do, and
/// is closed when the peer process ends.
class Link {
 public:
  explicit Link(Fd socket);
  virtual ~Link() = default;

  /// A message that has been encoded once for several links.
  struct Encoded {
    std::string_view bytes;
  };

  template <typename Message>
  void send(const Message& message) {
    if (!ended_.empty()) return;
    if constexpr (std::is_same_v<Message, Encoded>) {
      outbox_.add(message.bytes);
    } else {
      outbox_.add_encoded(message);
    }
    flush();
  }
  void flush();
  [[nodiscard]] bool has_backlog() const { return !outbox_.empty(); }

  /// The next whole message, valid until the next call.
  std::optional<std::string_view> receive();

  /// Why the link has ended, or "" while it is open. receive() may still return buffered messages.
  [[nodiscard]] const std::string& ended() const { return ended_; }
  /// Whether the link ended in a network timeout, rather than because the peer closed it.
  [[nodiscard]] bool timed_out() const { return timeout_.has_value(); }
  [[nodiscard]] int socket() const { return socket_.get(); }

  /// Whether this is a shared-memory link. Its messages can be read without a system call, and make
  /// the socket readable only after want_wakeups(true).
  [[nodiscard]] virtual bool is_memory() const = 0;
  /// Whether the peer's host has acknowledged all that was sent, even if the peer has not read it.
  [[nodiscard]] virtual bool host_answers() const { return true; }
  /// Call about once a second. Ends the link if the peer's host has been silent past the timeout.
  virtual void check_silence() {}
  virtual void on_socket_ready() = 0;
  /// After want_wakeups(true), call receive() once more before sleeping.
  virtual void want_wakeups(bool /*wanted*/) {}

 protected:
  virtual size_t write_some(std::string_view bytes) = 0;
  virtual void read_into(wire::FrameReader& inbox) = 0;

  /// Reads from the socket. The result is empty if no data is available or the socket is closed.
  std::string_view read_socket(char* buffer, size_t capacity);
  void note_error(int code);

 private:
  Fd socket_;
  wire::FrameWriter outbox_;
  wire::FrameReader inbox_;
  std::string ended_;
  std::optional<int> timeout_;  // The errno value of a network timeout or routing failure.
};

/// `timeout_seconds` of silence from the peer's kernel ends the link.
std::unique_ptr<Link> make_tcp_link(Fd socket, int timeout_seconds);

/// Creates the zero-filled shared memory for one link within a host.
Fd create_link_memory();
/// A link over two rings in `memory`, with a Unix socket for wake-ups. Exactly one of the two sides
/// must pass `first`.
std::unique_ptr<Link> make_memory_link(Fd socket, const Fd& memory, bool first);

}  // namespace hvdrun::runtime
