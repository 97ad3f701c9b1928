#pragma once

#include <functional>
#include <list>
#include <map>
#include <optional>

#include "launcher/job/outcome.h"
#include "launcher/join/follower_acceptor.h"
#include "launcher/join/joined_nodes.h"
#include "launcher/protocol/channel.h"
#include "launcher/transport/carrier/route.h"

namespace hvdrun::launcher {

/// The leading copy's side of a job that runs one hvdrun on each node. It admits followers, acts as
/// the transport to their agents, and tells them how the job ended. Use it from the loop's thread.
class Leader : public transport::Route {
 public:
  /// `spec` must outlive it. Throws InputError if the secret is unusable.
  Leader(EventLoop& loop, const JobSpec& spec, net::Listener listener);
  ~Leader() override;

  /// Runs the loop until enough copies have joined, and returns them as hosts. Throws StartFailure.
  std::vector<discovery::Host> gather();
  /// Calls back with the hosts whenever a copy joins or leaves; nullptr stops that.
  void watch(std::function<void(const std::vector<discovery::Host>&)> callback) {
    watcher_ = std::move(callback);
  }
  /// Sends the outcome to the followers, and runs the loop until they have disconnected or a short
  /// time has passed.
  void dismiss_all(const Outcome& outcome);

  std::unique_ptr<transport::ConnectAttempt> start(const transport::Destination& destination,
                                                   transport::Outcome outcome) override;
  [[nodiscard]] bool starts_all_at_once() const override { return true; }

 private:
  struct Member {
    std::string name;  ///< Empty if the copy was refused.
    Connection connection;
    std::optional<protocol::Channel> channel;
  };
  class AgentStart;

  void greeted(const Greeting& greeting, Connection connection);
  Member& open_control(Connection connection);
  void left(std::list<Member>::iterator member);
  void refuse(Member& member, const std::string& reason);
  void wrong_key();
  void roster_changed();
  void limit_gathering(Duration limit, const std::string& headline);
  void report_waiting(Duration pause);
  [[noreturn]] void give_up(const std::string& headline) const;

  EventLoop& loop_;
  const JobSpec& spec_;
  const contract::UserSecret secret_;
  JoinedNodes joined_nodes_;
  std::list<Member> members_;
  std::map<std::string, AgentStart*> starts_;  ///< By token.
  std::function<void(const std::vector<discovery::Host>&)> watcher_;

  enum class Stage { kBeforeJob, kGathering, kRunning, kDismissing };
  Stage stage_ = Stage::kBeforeJob;
  bool saw_wrong_key_ = false;
  /// Why the job cannot start, once that is known.
  std::string refusal_;
  Timer deadline_;
  Timer last_call_;
  Timer progress_;
  std::optional<FollowerAcceptor> acceptor_;
};

}  // namespace hvdrun::launcher
