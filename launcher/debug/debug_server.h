#pragma once

#include <functional>
#include <list>
#include <optional>
#include <string>

#include "launcher/debug/viewers.h"
#include "launcher/protocol/breakpoints.h"

namespace hvdrun::debug {

/// Connects threads that have stopped at breakpoints to the current viewer's prompt, one at a time
/// and in order of arrival. The connected thread is said to have the turn. If there is no viewer,
/// the server tells the user how to attach. One server lasts for one attempt at a job. Use it from
/// the loop's thread.
class DebugServer {
 public:
  struct Job {
    std::function<std::optional<int>(int process)> rank_of;
    std::function<std::string(int agent)> host_of;
    std::function<void(int agent, const protocol::ToDebugger&)> send;
    std::function<void(const std::string& message)> announce;
    /// Called with true when the first thread stops, and with false when the last one resumes.
    std::function<void(bool paused)> pause;
    /// Stops the job, which must result in a call to end().
    std::function<void(const std::string& report)> quit;
    std::function<std::string()> job_id;
  };

  DebugServer(EventLoop& loop, Job job);

  void receive(int agent, const protocol::FromDebugger& message);
  void host_ended(int agent);
  /// Call when the job is being stopped. For `resume`, see Leave::resume.
  void end(bool resume);

  [[nodiscard]] bool paused() const { return paused_; }
  /// A connection for a PromptClient in this process.
  Fd connect() { return viewers_.connect(); }

 private:
  struct Session {
    int agent = 0;
    uint32_t number = 0;
    int process = 0;
    std::optional<Stopped> stop;  ///< Unset while the thread runs a step.
    /// What pdb printed before the first prompt of this stop. Shown again whenever the session gets
    /// the turn.
    std::string introduction;
    bool introduced = false;
    std::string unseen;  ///< Later output, buffered while the session did not have the turn.
    std::optional<std::string> prompt;
    bool mentioned = false;  ///< The user has been told that this thread has stopped.
  };
  using Position = std::list<Session>::iterator;

  void handle(Position session, Stopped& message);
  void handle(Position session, const Text& message);
  void handle(Position session, const Prompt& message);
  void handle(Position session, const Running& message);
  void handle(Position session, const Switch& message);
  void handle(Position session, const Quit& message);
  void remove(Position session);
  void send(const Session& session, const ToRank& message) const;
  void on_viewer_changed();
  void on_typed(const Typed& typed);
  void on_interrupt();

  /// Updates `paused_`, and passes the turn on if due, after sessions or viewers have changed.
  void settle();
  void give_turn(Session& session, bool drop_typed_ahead);
  void show_prompt(const Session& session);
  void tell_viewer(const std::string& message);
  void mention_soon();
  void mention();
  void remind(Duration wait);

  [[nodiscard]] Session* next_waiting();
  [[nodiscard]] std::string name_of(const Session& session) const;
  [[nodiscard]] std::string headline(const Session& session) const;
  /// Lists the stopped ranks other than `session`, as "ranks 0, 2-7". Empty if there are none.
  [[nodiscard]] std::string others_than(const Session& session) const;

  Job job_;
  Viewers viewers_;
  std::list<Session> sessions_;  ///< In the order of their turns.
  Session* holder_ = nullptr;    ///< The session with the turn. Null without a viewer.
  uint64_t turn_ = 0;
  bool step_is_long_ = false;
  bool paused_ = false;
  bool mention_due_ = false;
  std::optional<Leave> ending_;
  Timer step_timer_;
  Timer mention_timer_;
  Timer reminder_;
};

}  // namespace hvdrun::debug
