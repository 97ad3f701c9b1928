#include "runtime/bootstrap/handshake.h"

#include <unistd.h>

#include <map>
#include <numeric>

#include "base/format.h"
#include "base/text.h"
#include "runtime/bootstrap/admission.h"
#include "runtime/control/addresses.h"
#include "runtime/control/authentication.h"
#include "runtime/control/frames.h"
#include "runtime/control/watched_wait.h"
#include "runtime/cpu/local_transport.h"
#include "runtime/ops/failure.h"

namespace hvdrun::runtime {
namespace {

using namespace std::chrono_literals;

/// All ranks are inside init by the time this applies.
constexpr Duration kConnectLimit = 120s;
constexpr std::string_view kLoopback = "127.0.0.1";

struct RankInfo {
  std::string host_name;
  std::string host;     // The host's identity.
  std::string sharing;  // Equal for ranks that can share memory, or empty if this rank opts out.
  std::string socket_name;
  std::string address;  // Where other hosts reach it. It is empty if that is rank 0's address.
  int32_t port = 0;     // For its children in the agreement tree.
  HVDRUN_WIRE_FIELDS(host_name, host, sharing, socket_name, address, port)

  [[nodiscard]] bool shares_memory_with(const RankInfo& other) const {
    return !sharing.empty() && sharing == other.sharing;
  }
  [[nodiscard]] std::string tree_socket_name() const { return socket_name + "-tree"; }
};

struct Invitation {
  std::string seed;  // The job's secret is derived from it and from the shared key.
  RankInfo root;
  std::vector<std::string> addresses;
  int32_t port = 0;  // It is 0 if rank 0 listens only on its Unix socket.
  int32_t tree_radix = 0;
  HVDRUN_WIRE_FIELDS(seed, root, addresses, port, tree_radix)
};

/// What passes through the bootstrap.
struct SignedInvitation {
  std::string version;  // It comes first, so that any version can read it.
  Signed invitation;
  HVDRUN_WIRE_FIELDS(version, invitation)
};

struct Table {
  Roster roster;
  Roster sharing;
  std::vector<std::string> leader_sockets;  // By host of `sharing`.
  std::string root_address;
  HVDRUN_WIRE_FIELDS(roster, sharing, leader_sockets, root_address)
};

Table tabulate(const std::vector<RankInfo>& ranks) {
  Table table;
  std::map<std::string, int32_t> hosts;
  std::map<std::string, int32_t> sharers;
  const auto place = [](Roster& roster, auto& known, const std::string& key, const RankInfo& info) {
    const auto [entry, is_new] = known.try_emplace(key, known.size());
    if (is_new) roster.host_names.push_back(info.host_name);
    roster.host_of.push_back(entry->second);
    return is_new;
  };
  for (const RankInfo& info : ranks) {
    place(table.roster, hosts, info.host, info);
    if (place(table.sharing, sharers, info.sharing.empty() ? info.socket_name : info.sharing,
              info)) {
      table.leader_sockets.push_back(info.socket_name);
    }
  }
  return table;
}

class Handshake {
 public:
  Handshake(int rank, int size, const Settings& settings, const WaitLimit& wait_limit,
            const Access& access)
      : rank_(rank),
        size_(size),
        settings_(settings),
        wait_limit_(wait_limit),
        access_(access),
        credentials_{.rank = rank, .host_name = settings.host_name},
        info_{.host_name = settings.host_name,
              .host = settings.host_identity,
              .socket_name = "hvdrun-" + to_hex(make_nonce().substr(0, 16))} {
    if (settings.shared_memory) info_.sharing = sformat("{}/{}", info_.host, ::geteuid());
    if (address_was_chosen()) info_.address = own_addresses(settings_).front();
    listener_ = listen_unix(info_.socket_name);
    result_.rank = rank;
    result_.links.resize(size);
  }

  Connection run(Bootstrap& bootstrap) {
    reserve_descriptors(896 + 3 * static_cast<size_t>(size_));
    rank_ == 0 ? lead(bootstrap) : follow(read_invitation(bootstrap.meet("", wait_limit_)));
    result_.roster = table_.roster;
    result_.sharing = table_.sharing;
    result_.peer_options = {.rank = rank_,
                            .address = address_of(info_),
                            .ports = settings_.ports,
                            .secret = credentials_.key.bytes,
                            .timeout = std::chrono::seconds(settings_.peer_timeout_seconds),
                            .settings = settings_,
                            .roster = table_.roster};
    share_memory();
    if (result_.tree && rank_ != 0) {
      join_parent(result_.tree->parent_of(rank_));
      admit_children(result_.tree->children_of(rank_));
    }
    return std::move(result_);
  }

 private:
  [[nodiscard]] Duration limit() const {
    return settings_.round_change_limit().value_or(kConnectLimit);
  }

  [[nodiscard]] bool address_was_chosen() const {
    return !settings_.address.empty() || !settings_.interface.empty();
  }

  [[nodiscard]] const std::string& address_of(const RankInfo& info) const {
    return info.address.empty() ? table_.root_address : info.address;
  }

  void derive_secret(const Invitation& invitation) {
    credentials_.key.bytes = derive_key(access_.key.bytes, "job " + invitation.seed);
  }

  /// Opens rank 0's port, if the job needs one, and notes in the invitation where it is.
  Fd open_port(Invitation& invitation) const {
    invitation.addresses = own_addresses(settings_);
    if (access_.one_host && settings_.shared_memory) return {};
    if (!address_was_chosen()) {
      if (access_.one_host) invitation.addresses.clear();
      invitation.addresses.emplace_back(kLoopback);
    }
    const bool on_one_address = address_was_chosen() || access_.one_host;
    Fd tcp = listen_for_ranks(on_one_address ? invitation.addresses.front() : "", settings_.ports);
    invitation.port = local_port(tcp);
    return tcp;
  }

  void lead(Bootstrap& bootstrap) {
    Invitation invitation{.seed = make_nonce(), .root = info_, .tree_radix = settings_.tree_radix};
    result_.tree = TreeShape::of(size_, invitation.tree_radix);
    derive_secret(invitation);
    const Fd tcp = open_port(invitation);
    const Signed message = Signed::make(wire::encode(invitation), access_.key.bytes, "invitation");
    bootstrap.meet(wire::encode(SignedInvitation{own_version(), message}), wait_limit_);

    // In an elastic job, an unreachable rank reports that itself, so missing ranks are stalled.
    ExpectedRanks expected{.listeners = {listener_.get()},
                           .ranks = Members(size_ - 1),
                           .kind_of_timeout = settings_.round_change_limit()
                                                  ? Failure::Kind::kStalled
                                                  : Failure::Kind::kUnreachable};
    if (tcp) expected.listeners.push_back(tcp.get());
    std::iota(expected.ranks.begin(), expected.ranks.end(), 1);
    expected.describe = [&](const Members& ranks) {
      return sformat("rank{} {} to connect{}", ranks.size() == 1 ? "" : "s", ranks_text(ranks),
                     tcp ? sformat(" to port {}", invitation.port) : "");
    };
    auto admitted = admit_ranks(expected, credentials_, settings_, wait_limit_.at_most(limit()));

    std::vector<RankInfo> ranks{info_};
    for (const auto& [rank, caller] : admitted)
      ranks.push_back(wire::decode<RankInfo>(caller.details));
    table_ = tabulate(ranks);
    welcome(admitted, ranks);
  }

  /// Sends each rank the table, and after it the RankInfo of its parent in the agreement tree.
  void welcome(std::map<int, AdmittedRank>& admitted, const std::vector<RankInfo>& ranks) {
    table_.root_address = kLoopback;
    for (const auto& [rank, caller] : admitted) {
      if (!is_unix(caller.socket) && is_loopback(table_.root_address))
        table_.root_address = local_address(caller.socket);
    }
    const std::string table = wire::encode(table_);
    WatchedWait wait(settings_, rank_, "init");
    const WaitLimit wait_limit = wait.during(wait_limit_.at_most(limit()));
    for (int rank = 1; rank < size_; ++rank) {
      const std::string who = table_.roster.describe({rank});
      wait.blame({rank}, who);
      blame_peer_on_error(rank_, rank, who, [&] {
        const RankInfo& parent = ranks[result_.tree ? result_.tree->parent_of(rank) : 0];
        answer_and_link(rank, std::move(admitted.at(rank).socket), table + wire::encode(parent),
                        wait_limit);
      });
    }
  }

  [[nodiscard]] Invitation read_invitation(const std::string& bytes) const {
    const std::string own_name = sformat("rank {} on {}", rank_, info_.host_name);
    std::string version;
    wire::Reader reader(bytes);
    reader(version);
    if (version != own_version())
      throw Error(version_mismatch("rank 0", last_line(version), own_name, own_version()));
    const Signed message = wire::decode<SignedInvitation>(bytes).invitation;
    if (!message.is_authentic(access_.key.bytes, "invitation"))
      throw Error(access_.key.mismatch(own_name, "rank 0"));
    return wire::decode<Invitation>(message.bytes);
  }

  void follow(const Invitation& invitation) {
    derive_secret(invitation);
    const std::string who = "rank 0 on " + invitation.root.host_name;
    const bool is_local = invitation.port == 0 || info_.shares_memory_with(invitation.root);
    result_.tree = TreeShape::of(size_, invitation.tree_radix);
    Fd socket;
    blame_peer_on_error(rank_, 0, who, [&] {
      socket = is_local ? connect_unix(invitation.root.socket_name)
                        : dial_rank(0, who, invitation.root, invitation.addresses, invitation.port);
    });
    if (info_.address.empty() && !is_local && info_.host != invitation.root.host)
      info_.address = local_address(socket);
    if (result_.tree && result_.tree->subtree_size(rank_) > 1) listen_for_children(invitation);
    blame_peer_on_error(rank_, 0, who, [&] {
      Fd memory;
      std::tie(table_, parent_) = wire::decode<std::pair<Table, RankInfo>>(
          join(socket, 0, who, is_local ? &memory : nullptr));
      link(0, std::move(socket), memory);
    });
  }

  [[nodiscard]] Fd dial_rank(int rank, const std::string& who, const RankInfo& info,
                             const std::vector<std::string>& addresses, int port) const try {
    WatchedWait wait(settings_, rank_, "init");
    wait.blame({rank}, sformat("the link to {}, port {}", who, port));
    Fd socket = dial(addresses, port, info_.host == info.host, settings_, wait.during(wait_limit_));
    end_when_silent(socket, settings_.peer_timeout_seconds);
    return socket;
  } catch (const FailureError& error) {
    // A stalled rank's kernel would still accept, so even the stall limit means a network fault.
    Failure cause = error.failure();
    cause.kind = Failure::Kind::kUnreachable;
    throw FailureError(cause);
  }

  /// Joins the ranks that `gatherer` admits, and returns its answer. If `memory` is given, a
  /// descriptor follows the answer.
  std::string join(const Fd& socket, int gatherer, const std::string& who, Fd* memory) const {
    const WaitLimit wait_limit = wait_limit_.at_most(limit() + kWaitForCause);
    const auto watched = [&](const auto& step) {
      WatchedWait wait(settings_, rank_, "init");
      wait.blame({gatherer}, who);
      step(wait.during(wait_limit));
    };
    watched([&](const WaitLimit& checked) {
      const Admission admission =
          ask_admission(socket, credentials_, wire::encode(info_), who, checked, checked);
      if (admission.outcome != Admission::Outcome::kAdmitted)
        throw FailureError({.kind = Failure::Kind::kUnreachable, .text = admission.refusal});
    });
    std::string answer = await_answer(socket, rank_, gatherer, who, settings_, wait_limit);
    if (memory != nullptr)
      watched([&](const WaitLimit& checked) { *memory = receive_descriptor(socket, checked); });
    return answer;
  }

  void answer_and_link(int rank, Fd socket, std::string answer, const WaitLimit& wait_limit) {
    send_answer(socket, std::move(answer), wait_limit);
    Fd memory;
    if (is_unix(socket)) send_descriptor(socket, memory = create_link_memory());
    link(rank, std::move(socket), memory);
  }

  void link(int rank, Fd socket, const Fd& memory) {
    result_.links[rank] = memory ? make_memory_link(std::move(socket), memory, rank_ < rank)
                                 : make_tcp_link(std::move(socket), settings_.peer_timeout_seconds);
  }

  /// The lowest rank of each host hands one memfd to the others.
  void share_memory() {
    const Members neighbours = table_.sharing.neighbours_of(rank_);
    if (neighbours.size() == 1) return;
    if (const int leader = neighbours[0]; rank_ != leader) {
      const std::string who = table_.roster.describe({leader});
      blame_peer_on_error(rank_, leader, who, [&] {
        const Fd socket = connect_unix(table_.leader_sockets.at(table_.sharing.host_of[rank_]));
        join(socket, leader, who, &result_.local_memory);
      });
      return;
    }
    result_.local_memory = SharedMemory::create(LocalTransport::memory_bytes(neighbours.size()));
    const ExpectedRanks expected{.listeners = {listener_.get()},
                                 .ranks = {neighbours.begin() + 1, neighbours.end()},
                                 .describe = [&](const Members& ranks) {
                                   return table_.roster.describe(ranks) +
                                          " to ask for shared memory";
                                 }};
    const WaitLimit wait_limit = wait_limit_.at_most(limit());
    for (const auto& entry : admit_ranks(expected, credentials_, settings_, wait_limit)) {
      blame_peer_on_error(rank_, entry.first, table_.roster.describe({entry.first}), [&] {
        send_answer(entry.second.socket, "", wait_limit);
        send_descriptor(entry.second.socket, result_.local_memory);
      });
    }
  }

  /// The tree has its own listeners, since a child may connect while the listener for shared memory
  /// is still handing out the memfd.
  void listen_for_children(const Invitation& invitation) {
    tree_listeners_.push_back(listen_unix(info_.tree_socket_name()));
    if (invitation.port == 0) return;
    const bool on_loopback = access_.one_host && info_.address.empty();
    info_.port = local_port(tree_listeners_.emplace_back(
        listen_for_ranks(on_loopback ? std::string(kLoopback) : info_.address, settings_.ports)));
  }

  void join_parent(int parent) {
    if (parent == 0) return;  // The link to rank 0 serves the tree too.
    const std::string who = table_.roster.describe({parent});
    const bool is_local = parent_.port == 0 || info_.shares_memory_with(parent_);
    blame_peer_on_error(rank_, parent, who, [&] {
      Fd socket = is_local ? connect_unix(parent_.tree_socket_name())
                           : dial_rank(parent, who, parent_, {address_of(parent_)}, parent_.port);
      Fd memory;
      join(socket, parent, who, is_local ? &memory : nullptr);
      link(parent, std::move(socket), memory);
    });
  }

  void admit_children(const Members& children) {
    if (children.empty()) return;
    ExpectedRanks expected{.ranks = children, .describe = [&](const Members& ranks) {
                             return table_.roster.describe(ranks) + " to connect";
                           }};
    for (const Fd& listener : tree_listeners_) expected.listeners.push_back(listener.get());
    const WaitLimit wait_limit = wait_limit_.at_most(limit());
    for (auto& child : admit_ranks(expected, credentials_, settings_, wait_limit)) {
      blame_peer_on_error(rank_, child.first, table_.roster.describe({child.first}), [&] {
        answer_and_link(child.first, std::move(child.second.socket), "", wait_limit);
      });
    }
  }

  const int rank_;
  const int size_;
  const Settings& settings_;
  const WaitLimit& wait_limit_;
  const Access& access_;
  Credentials credentials_;  // Its key is the job's secret.
  RankInfo info_;
  Fd listener_;
  Table table_;
  RankInfo parent_;  // In the agreement tree.
  std::vector<Fd> tree_listeners_;
  Connection result_;
};

}  // namespace

Connection connect_ranks(Bootstrap& bootstrap, int rank, int size, const Settings& settings,
                         const WaitLimit& wait_limit, const Access& access) {
  if (size > 1) return Handshake(rank, size, settings, wait_limit, access).run(bootstrap);
  Connection alone{.roster = {{settings.host_name}, {0}}, .peer_options = {.secret = make_nonce()}};
  alone.sharing = alone.roster;
  alone.links.resize(1);
  return alone;
}

}  // namespace hvdrun::runtime
