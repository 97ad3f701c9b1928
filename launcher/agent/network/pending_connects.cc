#include "launcher/agent/network/pending_connects.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <charconv>

#include "base/fd.h"
#include "base/format.h"
#include "base/text.h"
#include "launcher/agent/processes/descendants.h"

namespace hvdrun::agent {
namespace {

uint64_t number_in(std::string_view digits, int base) {
  uint64_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
  return number;
}

/// The kernel prints an address as one or four words, each in hex and in the host's byte order.
std::string address_text(std::string_view hex) {
  in6_addr address{};
  for (size_t word = 0; word < std::min<size_t>(hex.size() / 8, 4); ++word)
    address.s6_addr32[word] = number_in(hex.substr(8 * word, 8), 16);
  const bool mapped = IN6_IS_ADDR_V4MAPPED(&address);
  char text[INET6_ADDRSTRLEN] = {};
  ::inet_ntop(hex.size() == 8 || mapped ? AF_INET : AF_INET6, &address.s6_addr32[mapped ? 3 : 0],
              text, sizeof text);
  return text;
}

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
  constexpr size_t kRemoteField = 2;
  constexpr size_t kStateField = 3;
  constexpr size_t kInodeField = 9;
  std::vector<PendingConnect> connects;
  for (const char* path : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    const std::string table = read_file(path).value_or("");
    for (const auto& line : split(table, "\n")) {
      const auto fields = split(line);
      if (fields.size() <= kInodeField || number_in(fields[kStateField], 16) != TCP_SYN_SENT)
        continue;
      const auto remote = split(fields[kRemoteField], ":");
      connects.push_back({address_text(remote.front()),
                          static_cast<int>(number_in(remote.back(), 16)),
                          number_in(fields[kInodeField], 10)});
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
