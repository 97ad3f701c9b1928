#pragma once

#include <functional>
#include <list>
#include <optional>
#include <string>

#include "launcher/debug/viewers.h"
#include "launcher/protocol/breakpoints.h"

namespace hvdrun::debug {

/// Gives the threads that have stopped at breakpoints their turns at a viewer's prompt, in the
/// order of their arrival. With no viewer, it says how to attach one. It serves one attempt at a
/// job. Use it from the loop's thread.
class DebugServer {
 public:
  struct Job {
    std::function<std::optional<int>(int process)> rank_of;
    std::function<std::string(int agent)> host_of;
    std::function<void(int agent, const protocol::ToDebugger&)> send;
    std::function<void(const std::string& message)> announce;
    /// The first thread has stopped, or the last one runs again.
    std::function<void(bool paused)> pause;
    /// Must lead to end().
    std::function<void(const std::string& report)> quit;
    std::function<std::string()> job_id;
  };

  DebugServer(EventLoop& loop, Job job);

  void receive(int agent, const protocol::FromDebugger& message);
  void host_ended(int agent);
  /// The job is being stopped. See Leave for `resume`.
  void end(bool resume);

  [[nodiscard]] bool paused() const { return paused_; }
  /// A connection for a PromptClient in this process.
  Fd connect() { return viewers_.connect(); }

 private:
  struct Session {
    int agent = 0;
    uint32_t number = 0;
    int process = 0;
    std::optional<Stopped> stop;  ///< Nothing while it takes a step.
    /// What pdb printed before the first prompt of this stop. It is repeated at each new turn.
    std::string introduction;
    bool introduced = false;
    std::string unseen;  ///< Later output, from while it had no turn.
    std::optional<std::string> prompt;
    bool mentioned = false;  ///< The user has been told that it has stopped.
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

  /// Brings the turn and the pause in line with the sessions and viewers that there are.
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
  /// "ranks 0, 2-7": the stopped ones but `session`. Empty if there are none.
  [[nodiscard]] std::string others_than(const Session& session) const;

  Job job_;
  Viewers viewers_;
  std::list<Session> sessions_;  ///< In the order of their turns.
  Session* holder_ = nullptr;    ///< Has the turn. Only with a viewer.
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
