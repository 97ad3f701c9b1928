#include "runtime/control/frames.h"

#include <poll.h>
#include <sys/socket.h>

#include <cstring>

#include "base/error.h"
#include "base/unix_socket.h"
#include "base/wire.h"
#include "runtime/control/socket.h"

namespace hvdrun::runtime {
namespace {

constexpr uint32_t kMaxFrameBytes = 64U << 20;
constexpr size_t kMaxGreetingBytes = 4096;

void read_exactly(const Fd& socket, char* data, size_t size, const Patience& patience) {
  while (size > 0) {
    if (!patience.await(socket, POLLIN)) throw Error("no answer");
    const ssize_t got = ::recv(socket.get(), data, size, 0);
    if (got == 0) throw Error("the connection was closed");
    if (got < 0 && errno != EAGAIN && errno != EINTR) throw Error(errno_text());
    data += std::max<ssize_t>(got, 0);
    size -= std::max<ssize_t>(got, 0);
  }
}

/// A one-byte message with room for one descriptor.
struct Envelope {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
};

struct Guest {
  Fd socket;
  std::string bytes;
};

/// Reads from a guest, and closes it unless it is admitted or has more to say.
bool hear(Guest& guest, const std::function<bool(Fd&, std::string_view)>& admit) {
  char buffer[kMaxGreetingBytes];
  const ssize_t got = ::recv(guest.socket.get(), buffer, sizeof buffer, MSG_DONTWAIT);
  if (got < 0 && (errno == EAGAIN || errno == EINTR)) return false;
  Fd socket = std::move(guest.socket);
  if (got <= 0) return false;
  guest.bytes.append(buffer, got);
  uint32_t length = 0;
  if (guest.bytes.size() >= sizeof length) std::memcpy(&length, guest.bytes.data(), sizeof length);
  if (length > kMaxGreetingBytes) return false;
  if (guest.bytes.size() < sizeof length + length) {
    guest.socket = std::move(socket);
    return false;
  }
  try {
    return admit(socket, std::string_view(guest.bytes).substr(sizeof length));
  } catch (const wire::Malformed&) {
    return false;
  }
}

}  // namespace

void send_frame(const Fd& socket, std::string_view bytes) {
  const std::string frame = wire::encode(std::string(bytes));
  for (std::string_view left = frame; !left.empty();) {
    const ssize_t sent = ::send(socket.get(), left.data(), left.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN && errno != EINTR) throw Error(errno_text());
    if (sent < 0) static_cast<void>(Patience().await(socket, POLLOUT));
    left.remove_prefix(std::max<ssize_t>(sent, 0));
  }
}

std::string receive_frame(const Fd& socket, const Patience& patience) {
  uint32_t length = 0;
  read_exactly(socket, reinterpret_cast<char*>(&length), sizeof length, patience);
  if (length > kMaxFrameBytes) throw wire::Malformed();
  std::string bytes(length, '\0');
  read_exactly(socket, bytes.data(), length, patience);
  return bytes;
}

void send_descriptor(const Fd& socket, const Fd& descriptor) {
  Envelope envelope;
  cmsghdr* const rights = CMSG_FIRSTHDR(&envelope.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  const int fd = descriptor.get();
  std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  if (::sendmsg(socket.get(), &envelope.header, MSG_NOSIGNAL) != 1)
    throw_errno("cannot share memory");
}

Fd receive_descriptor(const Fd& socket, const Patience& patience) {
  if (!patience.await(socket, POLLIN)) throw Error("no answer");
  Envelope envelope;
  const bool got = ::recvmsg(socket.get(), &envelope.header, MSG_CMSG_CLOEXEC) == 1;
  if ((envelope.header.msg_flags & MSG_CTRUNC) != 0) throw_errno("cannot share memory", EMFILE);
  const cmsghdr* const rights = got ? CMSG_FIRSTHDR(&envelope.header) : nullptr;
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) throw Error("no shared memory arrived");
  int fd = -1;
  std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
  return Fd(fd);
}

bool accept_guests(const std::vector<int>& listeners, size_t count, const Patience& patience,
                   const std::function<bool(Fd& socket, std::string_view frame)>& admit) {
  constexpr size_t kMostStrangers = 256;
  std::vector<Guest> guests;
  while (count > 0) {
    if (!patience.lasts()) return false;
    std::vector<pollfd> watched;
    watched.reserve(guests.size() + listeners.size());
    for (const Guest& guest : guests)
      watched.push_back({.fd = guest.socket.get(), .events = POLLIN});
    for (const int listener : listeners) watched.push_back({.fd = listener, .events = POLLIN});
    if (::poll(watched.data(), watched.size(), Patience::kPollMilliseconds) <= 0) continue;
    for (size_t i = 0; i < guests.size() && count > 0; ++i) {
      if (watched[i].revents != 0 && hear(guests[i], admit)) --count;
    }
    std::erase_if(guests, [](const Guest& guest) { return !guest.socket; });
    for (size_t i = 0; i < listeners.size() && count > 0; ++i) {
      Fd socket(::accept4(listeners[i], nullptr, nullptr, SOCK_CLOEXEC));
      if (!socket && (errno == EMFILE || errno == ENFILE))
        throw_errno("cannot accept another rank");
      if (socket && (!is_unix(socket) || is_own_user(socket)))
        guests.push_back({std::move(socket)});
    }
    if (guests.size() > count + kMostStrangers) guests.erase(guests.begin());
  }
  return true;
}

}  // namespace hvdrun::runtime
