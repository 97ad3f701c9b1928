#include "launcher/agent/inspection/tcp_connections.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace hvdrun::agent {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

TEST(TcpConnections, OnlyOwnSocketsWithSeveralUnansweredTriesAreSilent) {
  const fs::path process = testing::TempDir() + "tcp_connections_" + std::to_string(::getpid());
  fs::create_directories(process / "fd");
  fs::create_directories(process / "net");
  for (const std::string inode : {"1", "2", "3", "4", "5", "6", "7"}) {
    fs::create_symlink("socket:[" + inode + "]", process / "fd" / inode);
  }
  // In order: listening, one packet lost, retransmitting, a full window, unanswered probes, and
  // another process's socket.
  std::ofstream(process / "net/tcp")
      << "sl local_address rem_address st tx_queue rx_queue tr tm->when retrnsmt uid timeout "
         "inode\n"
         "0: 00000000:07E8 00000000:0000 0A 00000000:00000000 00:00000000 00000000 0 0 1 1\n"
         "1: 0100000A:07E8 0200000A:9000 01 00000030:00000000 01:00000010 00000001 0 0 2 1\n"
         "2: 0100000A:07E8 0300000A:9000 01 00000030:00000000 01:00000100 0000000A 0 0 3 1\n"
         "3: 0100000A:07E8 0400000A:9000 01 00300000:00000000 04:00000100 00000000 0 0 4 1\n"
         "4: 0100000A:07E8 0500000A:9000 01 00000030:00000000 04:00000100 00000000 0 3 5 1\n"
         "5: 0900000A:07E8 0600000A:9000 01 00000030:00000000 01:00000100 00000005 0 0 99 1\n";
  std::ofstream(process / "net/tcp6")
      << "0: 0000000000000000FFFF00000100000A:07E8 0000000000000000FFFF00000700000A:9000 01 "
         "00000030:00000000 01:00000100 00000002 0 0 6 1\n"
         "1: 000077FD000000000000000001000000:07E8 000077FD000000000000000002000000:9000 02 "
         "00000001:00000000 01:00000100 00000002 0 0 7 1\n";

  const TcpConnections found = read_tcp_connections(device_probe::SystemFiles(process));
  fs::remove_all(process);
  EXPECT_THAT(found.local_addresses, ElementsAre("10.0.0.1", "fd77::1"));
  EXPECT_THAT(found.silent_peers, ElementsAre("10.0.0.3", "10.0.0.5", "10.0.0.7", "fd77::2"));
}

}  // namespace
}  // namespace hvdrun::agent
