#include "launcher/agent/mpi/handover.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <cstring>
#include <thread>

#include "base/clock.h"
#include "base/error.h"
#include "base/format.h"
#include "launcher/agent/mpi/lifeline.h"

namespace hvdrun::mpi {
namespace {

constexpr size_t kMostDescriptors = 16;

struct Socket {
  explicit Socket(const std::string& path)
      : fd(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)) {
    if (!fd) throw_errno("cannot create a socket");
    if (path.size() >= sizeof name.sun_path) throw Error(path + " is too long to name a socket");
    path.copy(name.sun_path, path.size());
  }
  [[nodiscard]] const sockaddr* address() const { return reinterpret_cast<const sockaddr*>(&name); }

  Fd fd;
  sockaddr_un name{.sun_family = AF_UNIX};
};

struct Message {
  explicit Message(std::string& bytes) : data{bytes.data(), bytes.size()} {}

  iovec data;
  alignas(cmsghdr) char control[CMSG_SPACE(kMostDescriptors * sizeof(int))] = {};
  msghdr header{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
};

std::string rank_socket_path(const std::string& folder, int rank) {
  return sformat("{}/rank.{}", folder, rank);
}

}  // namespace

Handover receive_handover(const std::string& folder, int rank, int seconds) {
  attach_lifeline(folder, rank);
  const std::string path = rank_socket_path(folder, rank);
  const Socket listener(path);
  if (::bind(listener.fd.get(), listener.address(), sizeof listener.name) != 0 ||
      ::listen(listener.fd.get(), 1) != 0) {
    throw_errno("cannot listen on " + path);
  }
  pollfd waiting{.fd = listener.fd.get(), .events = POLLIN};
  if (::poll(&waiting, 1, std::min(seconds, INT_MAX / 1000) * 1000) <= 0) {
    throw Error(
        sformat("mpirun did not start this rank within {} s\n"
                "  Check that a firewall lets MPI through, or set --port-range.",
                seconds));
  }
  const Fd connection(::accept(listener.fd.get(), nullptr, nullptr));
  if (!connection) throw_errno("cannot accept mpirun's stand-in");
  std::string bytes(size_t{256} << 10, '\0');
  Message message(bytes);
  const ssize_t size = ::recvmsg(connection.get(), &message.header, 0);
  if (size <= 0) throw Error("mpirun ended while it started this rank");
  if ((message.header.msg_flags & MSG_CTRUNC) != 0) throw_errno("cannot join MPI", EMFILE);

  auto handover = wire::decode<Handover>(std::string_view(bytes).substr(0, size));
  if (handover.descriptor_names.empty()) return handover;
  const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  std::vector<int> descriptors(handover.descriptor_names.size());
  if (!rights || rights->cmsg_len != CMSG_LEN(descriptors.size() * sizeof(int))) {
    throw wire::Malformed();
  }
  std::memcpy(descriptors.data(), CMSG_DATA(rights), descriptors.size() * sizeof(int));
  for (size_t i = 0; i < handover.descriptor_names.size(); ++i) {
    handover.variables[handover.descriptor_names[i]] = std::to_string(descriptors[i]);
  }
  return handover;
}

void hand_over_and_wait(const std::string& folder, int rank, const Handover& handover,
                        int seconds) {
  const std::string path = rank_socket_path(folder, rank);
  Socket socket(path);
  // The rank starts at the same time as mpirun and is much faster, so it nearly always listens.
  const TimePoint deadline = Clock::now() + std::chrono::seconds(seconds);
  while (::connect(socket.fd.get(), socket.address(), sizeof socket.name) != 0) {
    if (Clock::now() > deadline) throw_errno("no rank waits at " + path);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }

  const Fd lifeline = hold_lifeline(folder, rank);
  std::vector<int> descriptors;
  descriptors.reserve(handover.descriptor_names.size());
  for (const auto& name : handover.descriptor_names) {
    descriptors.push_back(std::stoi(handover.variables.at(name)));
  }
  if (descriptors.size() > kMostDescriptors) throw Error("mpirun passed too many descriptors");

  std::string bytes = wire::encode(handover);
  Message message(bytes);
  const size_t size = descriptors.size() * sizeof(int);
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  *rights = {CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS};
  std::ranges::copy(descriptors, reinterpret_cast<int*>(CMSG_DATA(rights)));
  message.header.msg_controllen = CMSG_SPACE(size);
  if (::sendmsg(socket.fd.get(), &message.header, MSG_NOSIGNAL) < 0) {
    throw_errno("cannot hand MPI's variables to the rank");
  }

  ucred peer{};
  socklen_t length = sizeof peer;
  ::getsockopt(socket.fd.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length);
  pollfd closed{.fd = lifeline.get()};
  ::poll(&closed, 1, -1);
  // A program may close descriptors that it does not know, and run on.
  while (::kill(peer.pid, 0) == 0) std::this_thread::sleep_for(std::chrono::milliseconds(500));
}

}  // namespace hvdrun::mpi
