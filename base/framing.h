#pragma once

#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "base/wire.h"

/// Frames on a byte stream: each is a 32-bit length and that many bytes. These classes do no I/O,
/// and allocate only when their buffers must grow.
namespace hvdrun::wire {

/// Buffers outgoing frames until they have been written to the stream.
class FrameWriter {
 public:
  void add(std::string_view bytes) {
    Writer{buffer_}(static_cast<uint32_t>(bytes.size()));
    buffer_ += bytes;
  }

  /// Encodes the message straight into the buffer.
  template <typename Message>
  void add_encoded(const Message& message) {
    const size_t start = buffer_.size();
    Writer{buffer_}(uint32_t{0}, message);
    const auto length = static_cast<uint32_t>(buffer_.size() - start - sizeof(uint32_t));
    std::memcpy(buffer_.data() + start, &length, sizeof length);
  }

  [[nodiscard]] bool empty() const { return buffer_.empty(); }
  [[nodiscard]] std::string_view unsent() const { return std::string_view(buffer_).substr(sent_); }

  /// Drops the first `count` bytes of unsent().
  void consume(size_t count) {
    sent_ += count;
    if (sent_ > buffer_.size() / 2) buffer_.erase(0, std::exchange(sent_, 0));
  }

 private:
  std::string buffer_;
  size_t sent_ = 0;
};

/// Cuts the bytes of a stream into frames.
class FrameReader {
 public:
  explicit FrameReader(size_t max_frame_bytes) : max_frame_bytes_(max_frame_bytes) {}

  /// Returns space to read up to `count` bytes into; call commit() with the number read.
  /// Invalidates the frames that next() has returned.
  char* prepare(size_t count) {
    if (begin_ > 0) {
      end_ -= begin_;
      std::memmove(buffer_.data(), buffer_.data() + std::exchange(begin_, 0), end_);
    }
    if (buffer_.size() < end_ + count) buffer_.resize(end_ + count);
    return buffer_.data() + end_;
  }
  void commit(size_t count) { end_ += count; }

  void append(std::string_view bytes) { commit(bytes.copy(prepare(bytes.size()), bytes.size())); }

  /// Returns how many bytes can be read without going past the next frame, or 0 if that frame is
  /// complete. Throws Malformed if the frame's length is over the limit.
  [[nodiscard]] size_t missing() const {
    const size_t size = next_size();
    return size > end_ - begin_ ? size - (end_ - begin_) : 0;
  }

  /// Takes the next frame, if it is complete. Throws Malformed if its length is over the limit.
  std::optional<std::string_view> next() {
    const size_t size = next_size();
    if (size > end_ - begin_) return std::nullopt;
    const char* const frame = buffer_.data() + std::exchange(begin_, begin_ + size);
    return std::string_view(frame + sizeof(uint32_t), size - sizeof(uint32_t));
  }

 private:
  /// The size of the next frame including its header, or of the header alone until that has
  /// arrived.
  [[nodiscard]] size_t next_size() const {
    uint32_t length = 0;
    if (end_ - begin_ >= sizeof length) std::memcpy(&length, &buffer_[begin_], sizeof length);
    if (length > max_frame_bytes_) throw Malformed();
    return sizeof length + length;
  }

  size_t max_frame_bytes_;
  std::string buffer_;
  size_t begin_ = 0;  // The bytes from begin_ to end_ have arrived, and have not been taken.
  size_t end_ = 0;
};

}  // namespace hvdrun::wire
