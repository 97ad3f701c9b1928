#include "runtime/bootstrap/handshake.h"

#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/format.h"
#include "runtime/control/addresses.h"
#include "runtime/control/frames.h"
#include "runtime/cpu/local_transport.h"
#include "runtime/ops/failure.h"

namespace hvdrun::runtime {
namespace {

using namespace std::chrono_literals;

/// All ranks are inside init by the time this applies.
constexpr Duration kConnectLimit = 120s;
constexpr std::string_view kLoopback = "127.0.0.1";

struct Card {
  std::string secret;
  int32_t rank = 0;
  std::string host_name;
  std::string host;     // its identity
  std::string sharing;  // equal where memory can be shared; empty if this rank will not
  std::string socket_name;
  HVDRUN_WIRE_FIELDS(secret, rank, host_name, host, sharing, socket_name)
};

struct Invitation {
  std::string version = HVDRUN_VERSION;  // first, so that any version can read it
  Card root;
  std::vector<std::string> addresses;
  int32_t port = 0;
  HVDRUN_WIRE_FIELDS(version, root, addresses, port)
};

struct Table {
  Roster roster;
  Roster sharing;
  std::vector<std::string> leader_sockets;  // by host of `sharing`
  std::string root_address;
  HVDRUN_WIRE_FIELDS(roster, sharing, leader_sockets, root_address)
};

/// What rank 0 tells a rank that has connected.
using Welcome = std::variant<Table, Failure>;

std::string random_token() {
  uint64_t words[2];
  if (::getrandom(words, sizeof words, 0) != sizeof words) throw_errno("cannot get random bytes");
  return sformat("{:016x}{:016x}", words[0], words[1]);
}

Table tabulate(const std::vector<Card>& cards) {
  Table table;
  std::map<std::string, int32_t> hosts;
  std::map<std::string, int32_t> sharers;
  const auto place = [](Roster& roster, auto& known, const std::string& key, const Card& card) {
    const auto [entry, is_new] = known.try_emplace(key, known.size());
    if (is_new) roster.host_names.push_back(card.host_name);
    roster.host_of.push_back(entry->second);
    return is_new;
  };
  for (const Card& card : cards) {
    place(table.roster, hosts, card.host, card);
    if (place(table.sharing, sharers, card.sharing.empty() ? card.socket_name : card.sharing,
              card)) {
      table.leader_sockets.push_back(card.socket_name);
    }
  }
  return table;
}

class Handshake {
 public:
  Handshake(int rank, int size, const Settings& settings, const Patience& patience)
      : size_(size), settings_(settings), patience_(patience) {
    card_ = {.rank = rank,
             .host_name = settings.host_name,
             .host = settings.host_identity,
             .socket_name = "hvdrun-" + random_token()};
    if (settings.shared_memory) card_.sharing = sformat("{}/{}", card_.host, ::geteuid());
    listener_ = listen_unix(card_.socket_name);
    result_.rank = rank;
    result_.links.resize(size);
  }

  Connection run(Bootstrap& bootstrap) {
    reserve_descriptors(896 + 3 * static_cast<size_t>(size_));
    card_.rank == 0 ? lead(bootstrap) : follow(bootstrap);
    result_.roster = table_.roster;
    result_.sharing = table_.sharing;
    if (address_was_chosen()) address_ = own_addresses(settings_).front();
    result_.peer_options = {.rank = card_.rank,
                            .address = address_.empty() ? table_.root_address : address_,
                            .ports = settings_.ports,
                            .secret = card_.secret,
                            .timeout = std::chrono::seconds(settings_.peer_timeout_seconds)};
    share_memory();
    return std::move(result_);
  }

 private:
  [[nodiscard]] Duration limit() const {
    return settings_.round_change_limit().value_or(kConnectLimit);
  }

  [[nodiscard]] bool address_was_chosen() const {
    return !settings_.address.empty() || !settings_.interface.empty();
  }

  void lead(Bootstrap& bootstrap) {
    card_.secret = random_token();
    Invitation invitation{.root = card_, .addresses = own_addresses(settings_)};
    const Fd tcp =
        listen_for_ranks(address_was_chosen() ? invitation.addresses.front() : "", settings_.ports);
    invitation.port = local_port(tcp);
    if (!address_was_chosen()) invitation.addresses.emplace_back(kLoopback);
    bootstrap.meet(wire::encode(invitation), patience_);

    std::vector<Card> cards(size_);
    cards[0] = card_;
    std::vector<Fd> sockets(size_);
    const auto admit = [&](Fd& socket, std::string_view frame) {
      auto card = wire::decode<Card>(frame);
      const int rank = card.rank;
      if (card.secret != card_.secret || rank < 1 || rank >= size_ || sockets[rank]) return false;
      cards[rank] = std::move(card);
      sockets[rank] = std::move(socket);
      return true;
    };
    if (!accept_guests({listener_.get(), tcp.get()}, size_ - 1, patience_.at_most(limit()),
                       admit)) {
      give_up_on_missing(sockets, invitation.port);
    }
    table_ = tabulate(cards);
    welcome(sockets);
  }

  /// Tells the ranks that did connect too, which would otherwise blame rank 0.
  [[noreturn]] void give_up_on_missing(const std::vector<Fd>& sockets, int port) const {
    // In an elastic job, a rank that is cut off says so itself. So those missing here are stopped.
    Failure cause{.kind = settings_.round_change_limit() ? Failure::Kind::kStalled
                                                         : Failure::Kind::kUnreachable};
    for (int rank = 1; rank < size_; ++rank) {
      if (!sockets[rank]) cause.culprits.push_back(rank);
    }
    cause.text = sformat("ranks {} did not connect to rank 0 on {}, port {}",
                         ranks_text(cause.culprits), card_.host_name, port);
    for (const Fd& socket : sockets) {
      try {
        if (socket) send_frame(socket, wire::encode(Welcome(cause)));
      } catch (const Error&) {
        continue;  // That rank has given up already.
      }
    }
    throw FailureError(cause);
  }

  void welcome(std::vector<Fd>& sockets) {
    table_.root_address = kLoopback;
    for (const Fd& socket : sockets) {
      if (socket && !is_unix(socket) && is_loopback(table_.root_address))
        table_.root_address = local_address(socket);
    }
    const std::string table = wire::encode(Welcome(table_));
    for (int rank = 1; rank < size_; ++rank) {
      concerning(rank, table_.roster.describe({rank}), [&] {
        send_frame(sockets[rank], table);
        Fd memory;
        if (is_unix(sockets[rank])) send_descriptor(sockets[rank], memory = create_link_memory());
        link(rank, std::move(sockets[rank]), memory);
      });
    }
  }

  void follow(Bootstrap& bootstrap) {
    const std::string bytes = bootstrap.meet("", patience_);
    std::string version;
    wire::Reader reader(bytes);
    reader(version);
    if (version != HVDRUN_VERSION) {
      throw Error(sformat(
          "rank 0 runs hvdrun {}, but rank {} on {} runs {}\n  Install one version on all hosts.",
          version, card_.rank, card_.host_name, HVDRUN_VERSION));
    }
    const auto invitation = wire::decode<Invitation>(bytes);
    card_.secret = invitation.root.secret;
    concerning(0, "rank 0 on " + invitation.root.host_name, [&] {
      const bool shares = !card_.sharing.empty() && card_.sharing == invitation.root.sharing;
      Fd socket = shares ? connect_unix(invitation.root.socket_name)
                         : dial(invitation.addresses, invitation.port,
                                card_.host == invitation.root.host, settings_, patience_);
      if (!shares) end_when_silent(socket, settings_.peer_timeout_seconds);
      send_frame(socket, wire::encode(card_));
      const Patience patience = patience_.at_most(limit() + kWaitForCause);
      auto answer = wire::decode<Welcome>(receive_frame(socket, patience));
      if (const auto* cause = std::get_if<Failure>(&answer)) throw FailureError(*cause);
      table_ = std::get<Table>(std::move(answer));
      if (card_.host != invitation.root.host) address_ = local_address(socket);
      const Fd memory = shares ? receive_descriptor(socket, patience) : Fd();
      link(0, std::move(socket), memory);
    });
  }

  void link(int rank, Fd socket, const Fd& memory) {
    result_.links[rank] = memory ? make_memory_link(std::move(socket), memory, card_.rank == 0)
                                 : make_tcp_link(std::move(socket), settings_.peer_timeout_seconds);
  }

  /// The lowest rank of each host hands one memfd to the others.
  void share_memory() {
    const Members neighbours = table_.sharing.neighbours_of(card_.rank);
    if (neighbours.size() == 1) return;
    const Patience patience = patience_.at_most(limit());
    if (card_.rank != neighbours[0]) {
      concerning(neighbours[0], table_.roster.describe({neighbours[0]}), [&] {
        const Fd socket =
            connect_unix(table_.leader_sockets.at(table_.sharing.host_of[card_.rank]));
        send_frame(socket, wire::encode(card_));
        result_.local_memory = receive_descriptor(socket, patience);
      });
      return;
    }
    result_.local_memory = SharedMemory::create(LocalTransport::memory_bytes(neighbours.size()));
    Members missing(neighbours.begin() + 1, neighbours.end());
    const auto admit = [&](Fd& socket, std::string_view frame) {
      const auto card = wire::decode<Card>(frame);
      if (card.secret != card_.secret || std::erase(missing, card.rank) == 0) return false;
      concerning(card.rank, table_.roster.describe({card.rank}),
                 [&] { send_descriptor(socket, result_.local_memory); });
      return true;
    };
    if (!accept_guests({listener_.get()}, missing.size(), patience, admit)) {
      throw FailureError({.kind = Failure::Kind::kStalled,
                          .culprits = missing,
                          .witness = card_.rank,
                          .text = sformat("not all of {} asked for their shared memory",
                                          table_.roster.describe(neighbours))});
    }
  }

  /// Runs an exchange with `peer`, whom a socket's failure cannot name by itself.
  template <typename Step>
  void concerning(int peer, const std::string& who, Step step) const {
    try {
      step();
    } catch (const Error& error) {
      Failure cause = cause_of(error, card_.rank);
      if (cause.culprits.empty()) {
        cause.culprits = {peer};
        cause.witness = card_.rank;
      }
      cause.text = sformat("lost {} during init: {}", who, cause.text);
      throw FailureError(cause);
    }
  }

  int size_;
  const Settings& settings_;
  const Patience& patience_;
  Card card_;
  Fd listener_;
  Table table_;
  std::string address_;  // Where other hosts reach this one.
  Connection result_;
};

}  // namespace

Connection connect_ranks(Bootstrap& bootstrap, int rank, int size, const Settings& settings,
                         const Patience& patience) {
  if (size > 1) return Handshake(rank, size, settings, patience).run(bootstrap);
  Connection alone{.roster = {{settings.host_name}, {0}}};
  alone.sharing = alone.roster;
  alone.links.resize(1);
  return alone;
}

}  // namespace hvdrun::runtime
