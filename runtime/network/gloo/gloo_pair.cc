#include "runtime/network/gloo/gloo_pair.h"

#include <fcntl.h>
#include <gloo/transport/tcp/pair.h>

#include "base/error.h"

namespace hvdrun::runtime {
namespace {

namespace tcp = gloo::transport::tcp;

// Gloo has no public call that takes a socket, so these two name the members that it leaves to
// subclasses. No object of either type is made.
struct PairMembers : tcp::Pair {
  using Pair::device_;
  using Pair::fd_;
  using Pair::m_;
  using Pair::state_;
  using State = decltype(state_);
};
struct DeviceMembers : tcp::Device {
  using Device::registerDescriptor;
};

}  // namespace

GlooPair::GlooPair(gloo::transport::Context& context, int peer, Fd socket)
    : pair_(*context.createPair(peer)), socket_(std::move(socket)) {
  set_nonblocking(socket_.get());
  const int duplicate = ::fcntl(socket_.get(), F_DUPFD_CLOEXEC, 0);
  if (duplicate < 0) throw_errno("cannot open a socket");

  auto& pair = static_cast<tcp::Pair&>(pair_);
  const std::lock_guard lock(pair.*&PairMembers::m_);
  // Before Gloo's versions of 2023, a new pair listens on a port of its own.
  const Fd listener(std::exchange(pair.*&PairMembers::fd_, duplicate));
  pair.*& PairMembers::state_ = PairMembers::State::CONNECTED;
  tcp::Device& device = *(pair.*&PairMembers::device_);
  (device.*&DeviceMembers::registerDescriptor)(duplicate, EPOLLIN, &pair);
}

bool GlooPair::is_closed() const {
  auto& pair = static_cast<tcp::Pair&>(pair_);
  const std::unique_lock lock(pair.*&PairMembers::m_, std::try_to_lock);
  return lock && pair.*&PairMembers::state_ == PairMembers::State::CLOSED;
}

}  // namespace hvdrun::runtime
