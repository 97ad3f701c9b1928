#pragma once

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <thread>

namespace doubles {

/// Ordered messages between the ranks of a communicator, as files. As with NCCL on a real network,
/// a dead peer shows only as a wait that does not end.
class Mailbox {
 public:
  struct Aborted {};

  Mailbox(std::string prefix, int rank) : prefix_(std::move(prefix)), rank_(rank) {}

  void send(int peer, const std::string& bytes) {
    if (aborted) throw Aborted();
    const std::string name = path(rank_, peer, sent_[peer]++);
    std::ofstream(name + ".part", std::ios::binary) << bytes;
    std::rename((name + ".part").c_str(), name.c_str());
  }

  std::string receive(int peer) {
    const std::string name = path(peer, rank_, received_[peer]++);
    for (std::chrono::microseconds pause(100); !aborted;) {
      if (const std::ifstream file(name, std::ios::binary); file) {
        std::ostringstream bytes;
        bytes << file.rdbuf();
        std::remove(name.c_str());
        return bytes.str();
      }
      if (std::ifstream(prefix_ + "-spoilt")) break;
      std::this_thread::sleep_for(pause);
      pause = std::min(pause * 2, std::chrono::microseconds(5000));
    }
    throw Aborted();
  }

  /// From now on no rank waits for a message that has not come: its wait ends as if aborted.
  void spoil() const { std::ofstream(prefix_ + "-spoilt").close(); }

  std::atomic<bool> aborted = false;

 private:
  [[nodiscard]] std::string path(int from, int to, int number) const {
    return prefix_ + "-" + std::to_string(from) + "-" + std::to_string(to) + "-" +
           std::to_string(number);
  }

  std::string prefix_;
  int rank_;
  std::map<int, int> sent_;
  std::map<int, int> received_;
};

}  // namespace doubles
