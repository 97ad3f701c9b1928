#include "launcher/agent/network/pending_connects.h"

#include <dirent.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/format.h"
#include "base/text.h"
#include "launcher/agent/network/tcp_table.h"
#include "launcher/agent/processes/descendants.h"

namespace hvdrun::agent {
namespace {

bool holds_socket(pid_t pid, ino_t inode) {
  DIR* folder = ::opendir(sformat("/proc/{}/fd", pid).c_str());
  if (folder == nullptr) return false;
  const std::string wanted = sformat("socket:[{}]", inode);
  bool found = false;
  while (const dirent* entry = ::readdir(folder)) {
    char target[32] = {};
    found |= ::readlinkat(::dirfd(folder), entry->d_name, target, sizeof target - 1) > 0 &&
             target == wanted;
  }
  ::closedir(folder);
  return found;
}

}  // namespace

std::vector<PendingConnect> list_pending_connects() {
  std::vector<PendingConnect> connects;
  for (const char* path : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    const std::string table = read_file(path).value_or("");
    for (const TcpSocket& socket : parse_tcp_table(table)) {
      if (socket.state != TCP_SYN_SENT) continue;
      connects.push_back({socket.remote.address(), socket.remote.port(), socket.inode});
    }
  }
  return connects;
}

std::string descendant_with_socket(ino_t inode) {
  for (const ProcessEntry& process : descendants_of(::getpid())) {
    if (!holds_socket(process.pid, inode)) continue;
    const std::string name = read_file(sformat("/proc/{}/comm", process.pid)).value_or("");
    return sformat("{} (pid {})", trim(name), process.pid);
  }
  return "";
}

}  // namespace hvdrun::agent
