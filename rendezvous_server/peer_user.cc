#include "rendezvous_server/peer_user.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdio>
#include <string>

#include "base/fd.h"
#include "base/format.h"

namespace hvdrun::rendezvous {
namespace {

struct SocketAddresses {
  sockaddr_in ours{};
  sockaddr_in theirs{};
};

std::optional<SocketAddresses> addresses_of(int fd) {
  SocketAddresses addresses;
  socklen_t size = sizeof(sockaddr_in);
  if (getsockname(fd, reinterpret_cast<sockaddr*>(&addresses.ours), &size) != 0 ||
      getpeername(fd, reinterpret_cast<sockaddr*>(&addresses.theirs), &size) != 0) {
    return std::nullopt;
  }
  return addresses;
}

std::optional<inet_diag_msg> diagnose_peer(const SocketAddresses& addresses) {
  const Fd link(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  if (!link) return std::nullopt;
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } question{};
  question.header.nlmsg_len = sizeof question;
  question.header.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  question.header.nlmsg_flags = NLM_F_REQUEST;
  question.body.sdiag_family = AF_INET;
  question.body.sdiag_protocol = IPPROTO_TCP;
  question.body.idiag_states = ~0U;
  inet_diag_sockid& id = question.body.id;
  id.idiag_src[0] = addresses.theirs.sin_addr.s_addr;
  id.idiag_sport = addresses.theirs.sin_port;
  id.idiag_dst[0] = addresses.ours.sin_addr.s_addr;
  id.idiag_dport = addresses.ours.sin_port;
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
  if (send(link.get(), &question, sizeof question, 0) < 0) return std::nullopt;

  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } answer{};
  // The kernel has queued its answer by the time that send() returns.
  if (recv(link.get(), &answer, sizeof answer, MSG_DONTWAIT) != sizeof answer ||
      answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    return std::nullopt;
  }
  return answer.body;
}

}  // namespace

std::optional<uid_t> peer_user(int fd) {
  const auto addresses = addresses_of(fd);
  if (!addresses) return std::nullopt;
  const auto peer = diagnose_peer(*addresses);
  if (!peer) return peer_user_from_proc(fd);
  // A closed socket has no inode and reads as root's. With no match, a listener may be returned.
  if (peer->idiag_inode == 0 || peer->id.idiag_dport != addresses->ours.sin_port)
    return std::nullopt;
  return peer->idiag_uid;
}

std::optional<uid_t> peer_user_from_proc(int fd) {
  const auto addresses = addresses_of(fd);
  const auto table = read_file("/proc/net/tcp");
  if (!addresses || !table) return std::nullopt;
  const std::string pair =
      sformat(" {:08X}:{:04X} {:08X}:{:04X} ", addresses->theirs.sin_addr.s_addr,
              ntohs(addresses->theirs.sin_port), addresses->ours.sin_addr.s_addr,
              ntohs(addresses->ours.sin_port));
  const size_t found = table->find(pair);
  if (found == std::string::npos) return std::nullopt;
  unsigned uid = 0;
  char inode[2] = {};
  // The columns are state, queues, timer, retransmits, uid, timeout and inode.
  const char* const columns = table->c_str() + found + pair.size();
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel wrote them.
  const int fields = std::sscanf(columns, "%*s %*s %*s %*s %u %*s %1s", &uid, inode);
  if (fields != 2 || inode[0] == '0') return std::nullopt;
  return uid;
}

}  // namespace hvdrun::rendezvous
