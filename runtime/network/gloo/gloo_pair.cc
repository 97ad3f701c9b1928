#include "runtime/network/gloo/gloo_pair.h"

#include <fcntl.h>
#include <gloo/transport/tcp/buffer.h>
#include <gloo/transport/tcp/pair.h>

#include "base/error.h"

namespace hvdrun::runtime {
namespace {

namespace tcp = gloo::transport::tcp;

// Gloo has no public call that takes a socket or that does not block, so these two structs expose
// its protected members. Neither is ever instantiated.
struct PairMembers : tcp::Pair {
  using Pair::device_;
  using Pair::fd_;
  using Pair::m_;
  using Pair::read;
  using Pair::state_;
  using Pair::write;
  using State = decltype(state_);
};
struct DeviceMembers : tcp::Device {
  using Device::registerDescriptor;
};

// Messages match in order, so one slot receives them all. Destroying a buffer clears its slot, so
// send buffers must use a different slot.
constexpr int kReceivingSlot = 0;
constexpr int kSendingSlot = 1;

bool is_closed(const tcp::Pair& pair) {
  return pair.*&PairMembers::state_ == PairMembers::State::CLOSED;
}

}  // namespace

struct GlooPair::Messages {
  std::unique_ptr<gloo::transport::Buffer> incoming;
  std::unique_ptr<gloo::transport::Buffer> outgoing;
  tcp::Op writing;
};

GlooPair::GlooPair(gloo::transport::Context& context, int peer, Fd socket)
    : pair_(*context.createPair(peer)),
      socket_(std::move(socket)),
      under_way_(std::make_unique<Messages>()) {
  set_nonblocking(socket_.get());
  const int duplicate = ::fcntl(socket_.get(), F_DUPFD_CLOEXEC, 0);
  if (duplicate < 0) throw_errno("cannot open a socket");

  auto& pair = static_cast<tcp::Pair&>(pair_);
  const std::lock_guard lock(pair.*&PairMembers::m_);
  // Before Gloo's versions of 2023, a new pair listens on a port of its own.
  const Fd listener(std::exchange(pair.*&PairMembers::fd_, duplicate));
  pair.*& PairMembers::state_ = PairMembers::State::CONNECTED;
  // Gloo unregisters the socket when it closes it. Its thread gets no event but one hang-up.
  tcp::Device& device = *(pair.*&PairMembers::device_);
  (device.*&DeviceMembers::registerDescriptor)(duplicate, EPOLLONESHOT, &pair);
}

GlooPair::~GlooPair() = default;

GlooPair::Outcome GlooPair::write(std::span<const std::byte> message) {
  auto& pair = static_cast<tcp::Pair&>(pair_);
  auto& [incoming, outgoing, op] = *under_way_;
  if (!outgoing) {
    outgoing =
        pair.createSendBuffer(kSendingSlot, const_cast<std::byte*>(message.data()), message.size());
    op = {};
    op.preamble.nbytes = sizeof op.preamble + message.size();
    op.preamble.opcode = tcp::Op::SEND_BUFFER;
    op.preamble.slot = kReceivingSlot;
    op.preamble.length = message.size();
    op.buf = static_cast<tcp::Buffer*>(outgoing.get());
  }
  if (const std::lock_guard lock(pair.*&PairMembers::m_); !(pair.*&PairMembers::write)(op)) {
    // After EPIPE or ECONNRESET, Gloo leaves the pair open.
    return errno == EAGAIN && !is_closed(pair) ? Outcome::kBlocked : Outcome::kLost;
  }
  outgoing.reset();
  return Outcome::kDone;
}

GlooPair::Outcome GlooPair::read(std::span<std::byte> message) {
  auto& pair = static_cast<tcp::Pair&>(pair_);
  auto& incoming = under_way_->incoming;
  if (!incoming) incoming = pair.createRecvBuffer(kReceivingSlot, message.data(), message.size());
  if (const std::lock_guard lock(pair.*&PairMembers::m_); !(pair.*&PairMembers::read)()) {
    return is_closed(pair) ? Outcome::kLost : Outcome::kBlocked;
  }
  incoming.reset();
  return Outcome::kDone;
}

}  // namespace hvdrun::runtime
