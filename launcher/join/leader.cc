#include "launcher/join/leader.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "base/text.h"
#include "launcher/protocol/token.h"
#include "launcher/spec/start_failure.h"
#include "launcher/spec/wording.h"
#include "launcher/transport/local/local.h"

namespace hvdrun::launcher {
namespace {

using namespace std::chrono_literals;

// After a copy was refused or had the wrong secret, the missing copies get this long to arrive.
// They are then told why the job failed, or the job starts if that caller was unrelated to it.
constexpr Duration kWaitForTheRest = 15s;
constexpr Duration kWaitForGoodbyes = 2s;

class FollowerLink : public transport::Link {
 public:
  FollowerLink(Connection connection, protocol::Setup setup)
      : connection_(std::move(connection)), setup_(std::move(setup)) {}

  [[nodiscard]] int fd() const override { return connection_.stream.get(); }
  [[nodiscard]] std::string kind() const override { return "its own hvdrun and TLS"; }
  [[nodiscard]] const protocol::Setup* own_setup() const override { return &setup_; }
  [[nodiscard]] std::string diagnostics() override { return ""; }

 private:
  Connection connection_;
  protocol::Setup setup_;
};

}  // namespace

/// Waits for the agent of one host.
class Leader::AgentStart : public transport::ConnectAttempt {
 public:
  AgentStart(Leader& leader, std::string host, transport::Outcome outcome)
      : leader_(leader),
        host_(std::move(host)),
        outcome_(std::move(outcome)),
        timer_(leader.loop_) {
    leader_.starts_[token_] = this;
    const Duration limit = leader_.spec_.transport.connect_timeout;
    fail_after(limit, transport::make_timeout(limit, " waiting for its hvdrun to start an agent"));
  }
  ~AgentStart() override { leader_.starts_.erase(token_); }

  [[nodiscard]] const std::string& host() const { return host_; }
  [[nodiscard]] const std::string& token() const { return token_; }

  void succeed(std::unique_ptr<transport::Link> link) {
    leader_.starts_.erase(token_);
    link_ = std::move(link);
    timer_.after({}, [this] { std::exchange(outcome_.connected, nullptr)(std::move(link_)); });
  }

  void fail_after(Duration delay, const transport::ConnectFailure& failure) {
    timer_.after(delay, [this, failure] { std::exchange(outcome_.failed, nullptr)(failure); });
  }

 private:
  Leader& leader_;
  const std::string host_;
  const std::string token_ = protocol::make_token();
  transport::Outcome outcome_;
  std::unique_ptr<transport::Link> link_;
  Timer timer_;
};

Leader::Leader(EventLoop& loop, const JobSpec& spec, net::Listener listener)
    : loop_(loop),
      spec_(spec),
      secret_(contract::UserSecret::read()),
      joined_nodes_(*spec.join, own_hello(spec)),
      refusal_(spec.join->refusal),
      deadline_(loop),
      last_call_(loop),
      progress_(loop) {
  // Each follower has two connections, with a socket and a local pair for each.
  reserve_descriptors(size_t{6} * spec.join->max_copies);
  acceptor_.emplace(
      loop, std::move(listener), tls_key(spec, secret_),
      FollowerAcceptor::Callbacks{[this](const Greeting& greeting, Connection connection) {
                                    greeted(greeting, std::move(connection));
                                  },
                                  [this] { wrong_key(); }});
}

Leader::~Leader() = default;

std::vector<discovery::Host> Leader::gather() {
  const JoinOptions& options = *spec_.join;
  const bool is_restart = std::exchange(stage_, Stage::kGathering) != Stage::kBeforeJob;
  if (joined_nodes_.size() < options.max_copies && !(is_restart && options.followers_idle)) {
    if (is_restart && options.started_by_srun) give_up("the job cannot start again");
    limit_gathering(options.timeout,
                    sformat("the job was not complete after {:g} s", to_seconds(options.timeout)));
    report_waiting(3s);
    roster_changed();
    loop_.run();
  }
  for (Timer* timer : {&deadline_, &last_call_, &progress_}) timer->cancel();
  if (!refusal_.empty()) throw StartFailure(kBadInputStatus, refusal_);
  stage_ = Stage::kRunning;
  return joined_nodes_.hosts();
}

void Leader::limit_gathering(Duration limit, const std::string& headline) {
  deadline_.after(std::min(limit, spec_.join->timeout), [this, headline] {
    if (refusal_.empty() && joined_nodes_.size() < spec_.join->min_copies) give_up(headline);
    loop_.stop();
  });
}

void Leader::report_waiting(Duration pause) {
  progress_.after(pause, [this, pause] {
    announce(sformat("waiting for {} to join at port {}", joined_nodes_.describe_missing(),
                     spec_.join->port));
    report_waiting(std::min<Duration>(2 * pause, 30s));
  });
}

void Leader::give_up(const std::string& headline) const {
  std::string report = sformat("{}: it lacks {}\n  ", headline, joined_nodes_.describe_missing());
  if (!saw_wrong_key_) {
    throw StartFailure(
        kHostFailureStatus,
        report + "See what hvdrun printed there. --start-timeout sets how long to wait.");
  }
  throw StartFailure(kBadInputStatus,
                     report + sformat("A copy called that does not have the secret in {}.\n  {}",
                                      secret_.source, contract::kHowToGiveASecret));
}

void Leader::wrong_key() {
  if (stage_ != Stage::kGathering || std::exchange(saw_wrong_key_, true)) return;
  // Only the default secret file is likely to differ between hosts. With any other secret, an
  // unauthenticated caller must not affect the job.
  if (secret_.is_default) limit_gathering(kWaitForTheRest, "the job cannot start");
}

void Leader::greeted(const Greeting& greeting, Connection connection) {
  if (greeting.version != HVDRUN_VERSION) {
    return refuse(open_control(std::move(connection)),
                  sformat("the copies of hvdrun differ: {} has version {}, and another node {}",
                          joined_nodes_.leader(), HVDRUN_VERSION, last_line(greeting.version)));
  }
  ToLeader message;
  try {
    message = wire::decode<ToLeader>(greeting.body);
  } catch (const wire::Malformed&) {
    return refuse(
        open_control(std::move(connection)),
        sformat("{} and another node have different builds of hvdrun", joined_nodes_.leader()));
  }
  if (const auto* ticket = std::get_if<AgentTicket>(&message)) {
    const auto found = starts_.find(ticket->token);
    if (found == starts_.end()) return;
    AgentStart& start = *found->second;
    return start.succeed(std::make_unique<FollowerLink>(std::move(connection),
                                                        joined_nodes_.setup_of(start.host())));
  }
  Member& member = open_control(std::move(connection));
  try {
    member.name = joined_nodes_.add(std::get<Hello>(std::move(message)));
  } catch (const InputError& error) {
    return refuse(member, error.what());
  }
  roster_changed();
}

Leader::Member& Leader::open_control(Connection connection) {
  const auto member = members_.emplace(members_.end());
  member->connection = std::move(connection);
  const int stream = member->connection.stream.get();
  member->channel.emplace(loop_, stream, stream,
                          protocol::Channel::Callbacks{[](std::string_view) {},
                                                       [this, member](auto) { left(member); }});
  member->channel->expect_heartbeats(spec_.host_timeout);
  return *member;
}

// Before the start, a copy that does not fit ends the job, which would otherwise wait for it.
void Leader::refuse(Member& member, const std::string& reason) {
  if (stage_ != Stage::kGathering) {
    return member.channel->send(wire::encode(ToFollower{Dismissal{kBadInputStatus, reason}}));
  }
  if (refusal_.empty()) {
    refusal_ = reason;
    limit_gathering(kWaitForTheRest, reason);
  }
  roster_changed();
}

void Leader::left(std::list<Member>::iterator member) {
  const std::string name = member->name;
  members_.erase(member);
  if (stage_ == Stage::kDismissing) {
    if (members_.empty()) loop_.stop();
  } else if (!name.empty()) {
    joined_nodes_.remove(name);
    if (stage_ == Stage::kGathering && spec_.join->started_by_srun) give_up(name + " has left");
    roster_changed();
  }
}

void Leader::roster_changed() {
  if (watcher_) watcher_(joined_nodes_.hosts());
  if (stage_ != Stage::kGathering) return;
  last_call_.cancel();
  const int copies = 1 + static_cast<int>(members_.size());
  if (copies < spec_.join->min_copies) return;
  last_call_.after(copies < spec_.join->max_copies ? spec_.join->last_call : Duration(),
                   [this] { loop_.stop(); });
}

std::unique_ptr<transport::ConnectAttempt> Leader::start(const transport::Destination& destination,
                                                         transport::Outcome outcome) {
  auto start = std::make_unique<AgentStart>(*this, destination.host, std::move(outcome));
  const auto member = std::ranges::find(members_, destination.host, &Member::name);
  if (destination.host == joined_nodes_.leader()) {
    start->succeed(transport::start_local_agent(loop_, transport::default_agent_path()));
  } else if (member == members_.end()) {
    start->fail_after({}, {.message = "its hvdrun has left the job"});
  } else {
    member->channel->send(wire::encode(ToFollower{AgentTicket{start->token()}}));
  }
  return start;
}

void Leader::dismiss_all(const Outcome& outcome) {
  stage_ = Stage::kDismissing;
  // A follower may go straight on to its next command, which must not find this job's port.
  acceptor_.reset();
  last_call_.cancel();
  progress_.cancel();
  for (Member& member : members_) {
    member.channel->send(wire::encode(ToFollower{Dismissal{outcome.status, outcome.report, true}}));
  }
  deadline_.after(members_.empty() ? Duration() : kWaitForGoodbyes, [this] { loop_.stop(); });
  loop_.run();
}

}  // namespace hvdrun::launcher
