#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/event_loop.h"
#include "base/framing.h"

namespace hvdrun::protocol {

/// Sends and receives frames over a byte stream. An empty frame is a heartbeat. The process must
/// ignore SIGPIPE. Use it from the loop's thread.
class Channel {
 public:
  enum class End { kClosed, kSilent, kGarbled };

  /// Either callback may destroy the channel. If `frame` throws wire::Malformed, the channel ends
  /// with kGarbled.
  struct Callbacks {
    std::function<void(std::string_view)> frame;
    std::function<void(End)> ended;
  };

  /// The two descriptors may be the same. The caller keeps ownership of them.
  Channel(EventLoop& loop, int read_fd, int write_fd, Callbacks callbacks);
  ~Channel();

  /// Never blocks. Does nothing once the other end is gone.
  void send(std::string_view frame);

  /// Like send(), but may hold the frame for up to `delay` to batch it with later frames in one
  /// write. Over SSH, each write costs both ends a separate packet.
  void send_within(std::string_view frame, Duration delay);

  /// Sends heartbeats, and ends the channel with kSilent when nothing arrives for `limit`. Zero
  /// turns both off. Time that this process spends suspended does not count.
  void expect_heartbeats(Duration limit);
  static Duration heartbeat_interval(Duration limit);

  /// Calls back once all queued frames have been written, or writing has failed for good.
  void when_flushed(EventLoop::Callback callback);

 private:
  void receive();
  void deliver();
  void flush();
  void beat();
  void end(End how);
  FdWatcher& writer() { return writer_ ? *writer_ : reader_; }

  int read_fd_;
  int write_fd_;
  Callbacks callbacks_;
  FdWatcher reader_;
  std::unique_ptr<FdWatcher> writer_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>(true);

  wire::FrameReader incoming_;
  bool interrupted_ = false;  // A callback threw, so whole frames may be left in incoming_.
  Timer redelivery_;
  wire::FrameWriter outgoing_;
  bool writable_ = true;
  bool holding_ = false;  // outgoing_ waits for release_, and not for room in the stream.
  Timer release_;
  EventLoop::Callback flushed_;

  Timer heartbeat_;
  Duration silence_limit_{};
  Duration silence_{};
};

}  // namespace hvdrun::protocol
