#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace hvdrun {

/// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~Fd() { reset(); }

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int release() { return std::exchange(fd_, -1); }
  void reset(int fd = -1);

 private:
  int fd_ = -1;
};

/// Both ends are close-on-exec and blocking.
struct Pipe {
  Fd read;
  Fd write;
};
Pipe make_pipe();

/// A connected pair of Unix stream sockets, close-on-exec and blocking.
std::pair<Fd, Fd> make_socket_pair();

void set_nonblocking(int fd);

/// Raises the soft limit on open files to fit `count` descriptors plus a small margin. It raises
/// the limit no further, because child processes inherit it.
void reserve_descriptors(size_t count);

/// Writes all of `bytes`, waiting even if `fd` is non-blocking. On an error, sets errno and returns
/// false.
bool write_all(int fd, std::string_view bytes);

/// Returns the whole file. Sets errno and returns nullopt if the file cannot be read or is longer
/// than `limit` bytes.
std::optional<std::string> read_file(const std::string& path, size_t limit = size_t{256} << 20);

}  // namespace hvdrun
