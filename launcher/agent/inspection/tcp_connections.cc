#include "launcher/agent/inspection/tcp_connections.h"

#include <arpa/inet.h>

#include <charconv>
#include <cstdint>

#include "base/format.h"
#include "base/text.h"

namespace hvdrun::agent {
namespace {

// The columns of /proc/net/tcp and tcp6.
constexpr size_t kLocal = 1;
constexpr size_t kRemote = 2;
constexpr size_t kState = 3;
constexpr size_t kRetransmissions = 6;
constexpr size_t kProbes = 8;
constexpr size_t kInode = 9;

constexpr std::string_view kListening = "0A";
// One lost packet is nothing unusual.
constexpr uint32_t kLeastUnanswered = 2;

uint32_t number(std::string_view text, int base) {
  uint32_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value, base);
  return value;
}

/// The kernel writes "ADDRESS:PORT", with each 32 bits of the address as a hexadecimal number in
/// the machine's own byte order.
std::string address_of(std::string_view endpoint) {
  constexpr size_t kDigits = 8;
  const std::string_view digits = endpoint.substr(0, endpoint.find(':'));
  uint32_t words[4] = {};
  for (size_t i = 0; i < std::size(words) && kDigits * i < digits.size(); ++i) {
    words[i] = number(digits.substr(kDigits * i, kDigits), 16);
  }
  char text[INET6_ADDRSTRLEN] = "";
  ::inet_ntop(digits.size() == kDigits ? AF_INET : AF_INET6, words, text, sizeof text);
  // An IPv6 socket shows an IPv4 peer as "::ffff:10.0.0.1".
  const std::string_view address = text;
  return std::string(contains(address, ".") ? address.substr(address.rfind(':') + 1) : address);
}

}  // namespace

TcpConnections read_tcp_connections(const device_probe::SystemFiles& process) {
  std::set<std::string> open_files;
  for (const std::string& descriptor : process.list("/fd")) {
    open_files.insert(process.link_name("/fd/" + descriptor));
  }
  TcpConnections connections;
  for (const char* const path : {"/net/tcp", "/net/tcp6"}) {
    const std::string table = process.text(path);
    for (const std::string_view line : split(table, "\n")) {
      const std::vector<std::string_view> fields = split(line);
      if (fields.size() <= kInode || fields[kState] == kListening ||
          !open_files.contains(sformat("socket:[{}]", fields[kInode]))) {
        continue;
      }
      connections.local_addresses.insert(address_of(fields[kLocal]));
      if (number(fields[kRetransmissions], 16) >= kLeastUnanswered ||
          number(fields[kProbes], 10) >= kLeastUnanswered) {
        connections.silent_peers.insert(address_of(fields[kRemote]));
      }
    }
  }
  return connections;
}

}  // namespace hvdrun::agent
