#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/fd.h"

/// The blocking socket calls of start-up. All descriptors are close-on-exec; failures throw Error.
namespace hvdrun::runtime {

/// How long a step of start-up may wait. `interrupted` is asked about every 100 ms.
struct Patience {
  TimePoint deadline = TimePoint::max();
  std::function<bool()> interrupted;

  [[nodiscard]] Patience at_most(Duration limit) const {
    return {std::min(deadline, Clock::now() + limit), interrupted};
  }
  /// False past the deadline. Throws Interrupted.
  [[nodiscard]] bool lasts() const;
};

/// Not an Error, so that no retry swallows it.
struct Interrupted : std::exception {
  [[nodiscard]] const char* what() const noexcept override { return "init was interrupted"; }
};

/// On the first free one of `ports`, where 0 is any. An empty address is all of them.
Fd listen_tcp(const std::string& address, const std::vector<int>& ports);
Fd connect_tcp(const std::string& host, int port, const Patience& patience);
/// Has the kernel probe an idle connection, often enough to tell a silence of `limit`.
void keep_alive(int socket, Duration limit);
int local_port(const Fd& socket);
std::string local_address(const Fd& socket);

/// In the abstract namespace, so no file is left. Both ends insist on the same user.
Fd listen_unix(const std::string& name);
Fd connect_unix(const std::string& name);
bool is_unix(const Fd& socket);

void send_frame(const Fd& socket, std::string_view bytes);
std::string receive_frame(const Fd& socket, const Patience& patience);
void send_descriptor(const Fd& socket, const Fd& descriptor);
Fd receive_descriptor(const Fd& socket, const Patience& patience);

/// Accepts connections until `admit` has returned true for the first frame of `count` of them.
/// One that is silent or sends rubbish holds nobody up. False if patience runs out.
bool accept_guests(const std::vector<int>& listeners, size_t count, const Patience& patience,
                   const std::function<bool(Fd& socket, std::string_view frame)>& admit);

}  // namespace hvdrun::runtime
