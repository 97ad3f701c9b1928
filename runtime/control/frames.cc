#include "runtime/control/frames.h"

#include <poll.h>
#include <sys/socket.h>

#include <cstring>

#include "base/error.h"
#include "base/framing.h"
#include "base/net.h"
#include "base/unix_socket.h"
#include "runtime/control/socket.h"
#include "runtime/ops/failure.h"
#include "runtime/ops/peer_failure.h"

namespace hvdrun::runtime {
namespace {

constexpr uint32_t kMaxFrameBytes = 64U << 20;
constexpr size_t kMaxGreetingBytes = 4096;

[[noreturn]] void blame_peer(Failure::Kind kind, std::string text) {
  throw FailureError({.kind = kind, .text = std::move(text)});
}

/// The next frame, if all of it has arrived. It never waits, and leaves what follows the frame in
/// the socket. Throws Error.
std::optional<std::string_view> try_receive(const Fd& socket, wire::FrameReader& reader) {
  while (const size_t missing = reader.missing()) {
    const ssize_t got = ::recv(socket.get(), reader.prepare(missing), missing, MSG_DONTWAIT);
    if (got == 0) blame_peer(Failure::Kind::kExiting, "the connection was closed");
    if (got < 0 && (errno == EAGAIN || errno == EINTR)) break;
    if (got < 0) blame_peer(PeerFailure::kind_of(errno), errno_text());
    reader.commit(got);
  }
  return reader.next();
}

/// A one-byte message with room for one descriptor.
struct Envelope {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
};

struct UnauthenticatedPeer {
  Fd socket;
  FirstFrameHandler admit;
  wire::FrameReader reader{kMaxGreetingBytes};
};

/// Reads from a caller, and closes its socket unless it is admitted or its frame is still
/// incomplete.
bool read_first_frame(UnauthenticatedPeer& caller) {
  std::optional<std::string_view> frame;
  try {
    frame = try_receive(caller.socket, caller.reader);
  } catch (const Error&) {
    caller.socket.reset();
  }
  if (!frame) return false;
  Fd socket = std::move(caller.socket);
  try {
    return caller.admit(socket, *frame);
  } catch (const wire::Malformed&) {
    return false;
  }
}

}  // namespace

void send_frame(const Fd& socket, std::string_view bytes, const WaitLimit& wait_limit) {
  wire::FrameWriter writer;
  for (writer.add(bytes); !writer.empty();) {
    const std::string_view left = writer.unsent();
    const ssize_t sent =
        ::send(socket.get(), left.data(), left.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && errno != EAGAIN && errno != EINTR)
      blame_peer(PeerFailure::kind_of(errno), errno_text());
    if (sent < 0 && !wait_limit.await(socket, POLLOUT))
      blame_peer(Failure::Kind::kStalled, "it does not read");
    writer.consume(std::max<ssize_t>(sent, 0));
  }
}

std::string receive_frame(const Fd& socket, const WaitLimit& wait_limit) {
  wire::FrameReader reader(kMaxFrameBytes);
  while (wait_limit.await(socket, POLLIN)) {
    if (const auto frame = try_receive(socket, reader)) return std::string(*frame);
    // await() never checks the limit while data keeps trickling in.
    if (!wait_limit.lasts()) break;
  }
  blame_peer(Failure::Kind::kStalled, "no answer");
}

void send_descriptor(const Fd& socket, const Fd& descriptor) {
  Envelope envelope;
  cmsghdr* const rights = CMSG_FIRSTHDR(&envelope.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  const int fd = descriptor.get();
  std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  if (::sendmsg(socket.get(), &envelope.header, MSG_NOSIGNAL) == 1) return;
  if (errno == EPIPE) blame_peer(Failure::Kind::kExiting, "cannot share memory: " + errno_text());
  throw_errno("cannot share memory");
}

Fd receive_descriptor(const Fd& socket, const WaitLimit& wait_limit) {
  if (!wait_limit.await(socket, POLLIN)) blame_peer(Failure::Kind::kStalled, "no answer");
  Envelope envelope;
  const bool got = ::recvmsg(socket.get(), &envelope.header, MSG_CMSG_CLOEXEC) == 1;
  if ((envelope.header.msg_flags & MSG_CTRUNC) != 0) throw_errno("cannot share memory", EMFILE);
  const cmsghdr* const rights = got ? CMSG_FIRSTHDR(&envelope.header) : nullptr;
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS)
    blame_peer(Failure::Kind::kExiting, "no shared memory arrived");
  int fd = -1;
  std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
  return Fd(fd);
}

bool accept_callers(const std::vector<int>& listeners, size_t count, const WaitLimit& wait_limit,
                    const std::function<FirstFrameHandler(const Fd& socket)>& greet) {
  constexpr size_t kMostStrangers = 256;
  std::vector<UnauthenticatedPeer> callers;
  while (count > 0) {
    if (!wait_limit.lasts()) return false;
    std::vector<pollfd> watched;
    watched.reserve(callers.size() + listeners.size());
    for (const UnauthenticatedPeer& caller : callers)
      watched.push_back({.fd = caller.socket.get(), .events = POLLIN});
    for (const int listener : listeners) watched.push_back({.fd = listener, .events = POLLIN});
    if (::poll(watched.data(), watched.size(), WaitLimit::kPollMilliseconds) <= 0) continue;
    for (size_t i = 0; i < callers.size() && count > 0; ++i) {
      if (watched[i].revents != 0 && read_first_frame(callers[i])) --count;
    }
    std::erase_if(callers, [](const UnauthenticatedPeer& caller) { return !caller.socket; });
    for (size_t i = 0; i < listeners.size() && count > 0; ++i) {
      Fd socket = net::accept(listeners[i]);
      if (!socket && (errno == EMFILE || errno == ENFILE))
        throw_errno("cannot accept another rank");
      if (!socket || (is_unix(socket) && !is_own_user(socket))) continue;
      try {
        FirstFrameHandler admit = greet(socket);
        callers.push_back({std::move(socket), std::move(admit)});
      } catch (const FailureError&) {
        continue;  // The caller has hung up already.
      }
    }
    if (callers.size() > count + kMostStrangers) callers.erase(callers.begin());
  }
  return true;
}

}  // namespace hvdrun::runtime
