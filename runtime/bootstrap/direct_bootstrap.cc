#include <algorithm>
#include <thread>

#include "base/log.h"
#include "runtime/bootstrap/bootstrap.h"
#include "runtime/control/frames.h"

namespace hvdrun::runtime {
namespace {

using namespace std::chrono_literals;

class DirectBootstrap : public Bootstrap {
 public:
  DirectBootstrap(std::string host, int port, std::string tag, int rank, int size)
      : host_(std::move(host)), tag_(std::move(tag)), rank_(rank), size_(size) {
    if (port != 0) {
      ports_ = {port};
      return;
    }
    // torchrun holds MASTER_PORT itself. These lie below the kernel's ephemeral range.
    uint32_t hash = 0;
    for (const char c : tag_) hash = hash * 31 + static_cast<unsigned char>(c);
    for (int i = 0; i < 4; ++i) ports_.push_back(20000 + static_cast<int>(hash % 9000) + i);
  }

  std::string meet(const std::string& invitation, const Patience& patience) override {
    if (rank_ == 0) {
      invite(invitation, patience);
      return invitation;
    }
    const Fd socket = knock(patience);
    try {
      return receive_frame(socket, patience);
    } catch (const Error& error) {
      throw Error(sformat("lost rank 0 on {} during init: {}", host_, error.what()));
    }
  }

 private:
  void invite(const std::string& invitation, const Patience& patience) const {
    const Fd listener = listen_tcp("", ports_);
    std::vector<Fd> guests;
    accept_guests({listener.get()}, size_ - 1, patience, [&](Fd& socket, std::string_view tag) {
      if (tag != tag_) return false;
      send_frame(socket, "welcome");
      guests.push_back(std::move(socket));
      return true;
    });
    for (const Fd& guest : guests) send_frame(guest, invitation);
  }

  [[nodiscard]] Fd knock(const Patience& patience) const {
    TimePoint warn_at = Clock::now() + 60s;
    for (Duration pause = 1ms;; pause = std::min<Duration>(2 * pause, 100ms)) {
      std::string failure;
      for (const int port : ports_) {
        try {
          Fd socket = connect_tcp(host_, port, patience.at_most(5s));
          send_frame(socket, tag_);
          // Whatever else listens on a port may never answer, while a given port is surely ours.
          if (receive_frame(socket, ports_.size() > 1 ? patience.at_most(30s) : patience) ==
              "welcome")
            return socket;
        } catch (const Error& error) {
          failure = error.what();
        }
      }
      if (!patience.lasts()) throw Error(failure);
      if (Clock::now() > warn_at) {
        log(LogLevel::kWarning, "rank {} is still waiting for rank 0 on {}, port {}: {}", rank_,
            host_, ports_[0], failure);
        warn_at = TimePoint::max();
      }
      std::this_thread::sleep_for(pause);
    }
  }

  std::string host_;
  std::vector<int> ports_;
  std::string tag_;
  int rank_;
  int size_;
};

}  // namespace

std::unique_ptr<Bootstrap> make_direct_bootstrap(std::string host, int port, std::string tag,
                                                 int rank, int size) {
  return std::make_unique<DirectBootstrap>(std::move(host), port, std::move(tag), rank, size);
}

}  // namespace hvdrun::runtime
