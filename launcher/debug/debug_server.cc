#include "launcher/debug/debug_server.h"

#include <algorithm>
#include <set>

#include "base/format.h"
#include "base/net.h"
#include "base/plain_text.h"
#include "launcher/inspection/place_text.h"

namespace hvdrun::debug {
namespace {

using namespace std::chrono_literals;

// A step over a collective blocks while another rank is stopped, so that rank then gets the prompt.
constexpr Duration kLongStep = 3s;
// Ranks that stop at about the same time share one message.
constexpr Duration kMentionDelay = 300ms;
constexpr Duration kFirstReminder = 30s;
constexpr Duration kLongestReminder = 10min;

}  // namespace

DebugServer::DebugServer(EventLoop& loop, Job job)
    : job_(std::move(job)),
      viewers_(loop, {[this] { on_viewer_changed(); },
                      [this](const Typed& typed) { on_typed(typed); }, [this] { on_interrupt(); }}),
      step_timer_(loop),
      mention_timer_(loop),
      reminder_(loop) {}

void DebugServer::receive(int agent, const protocol::FromDebugger& message) {
  auto session = std::ranges::find_if(sessions_, [&](const Session& known) {
    return known.agent == agent && known.number == message.session;
  });
  if (message.frame.empty()) {
    if (session != sessions_.end()) remove(session);
    return settle();
  }
  if (session == sessions_.end()) {
    session = sessions_.insert(session, {agent, message.session, message.process});
    if (ending_) send(*session, *ending_);
  }
  if (ending_) return;
  FromRank content;
  try {
    content = wire::decode<FromRank>(message.frame);
  } catch (const wire::Malformed&) {
    return send(*session, Leave{});  // A malformed frame from a rank must not fail its whole host.
  }
  std::visit([&](auto& held) { handle(session, held); }, content);
}

void DebugServer::handle(Position session, Stopped& message) {
  session->stop = std::move(message);
  if (&*session == holder_) {
    step_timer_.cancel();
    step_is_long_ = false;
  } else {
    session->mentioned = false;
    mention_soon();
  }
  settle();
}

void DebugServer::handle(Position session, const Text& message) {
  if (!session->introduced) session->introduction += message.lines;
  if (&*session == holder_) return viewers_.send(message);
  if (session->introduced) session->unseen += message.lines;
}

void DebugServer::handle(Position session, const Prompt& message) {
  session->introduced = true;
  session->prompt = message.text;
  if (&*session == holder_) show_prompt(*session);
}

void DebugServer::handle(Position session, const Running&) {
  session->stop.reset();
  session->prompt.reset();
  session->introduction.clear();
  session->introduced = false;
  if (&*session == holder_) {
    step_timer_.after(kLongStep, [this] {
      step_is_long_ = true;
      settle();
    });
  }
  settle();
}

void DebugServer::handle(Position session, const Switch& message) {
  if (&*session != holder_) return;
  const auto next = std::ranges::find_if(sessions_, [&](const Session& other) {
    return &other != holder_ && other.stop &&
           (message.rank < 0 || job_.rank_of(other.process) == message.rank);
  });
  if (next == sessions_.end()) {
    return tell_viewer(message.rank < 0
                           ? "no other rank waits for its turn"
                           : sformat("rank {} is not waiting for a turn", message.rank));
  }
  sessions_.splice(sessions_.end(), sessions_, session);
  sessions_.splice(sessions_.begin(), sessions_, next);
  give_turn(*next, false);
}

void DebugServer::handle(Position session, const Quit&) {
  job_.quit("stopped by quitting the debugger of " + name_of(*session));
}

void DebugServer::remove(Position session) {
  if (&*session == holder_) {
    holder_ = nullptr;
    session->stop.reset();
    if (!next_waiting()) viewers_.send(Release{});
  }
  sessions_.erase(session);
}

void DebugServer::host_ended(int agent) {
  for (auto session = sessions_.begin(); session != sessions_.end();) {
    const auto current = session++;
    if (current->agent == agent) remove(current);
  }
  if (!holder_ && !next_waiting()) viewers_.send(Release{});
  settle();
}

void DebugServer::end(bool resume) {
  if (ending_) return;
  ending_ = Leave{resume};
  for (Session& session : sessions_) {
    session.stop.reset();
    send(session, *ending_);
  }
  if (std::exchange(holder_, nullptr)) viewers_.send(Release{});
  settle();
}

void DebugServer::send(const Session& session, const ToRank& message) const {
  job_.send(session.agent, {session.number, wire::encode(message)});
}

void DebugServer::on_viewer_changed() {
  if (holder_) {
    // The next viewer starts with the session that had the prompt.
    const auto is_holder = [this](const Session& session) { return &session == holder_; };
    sessions_.splice(sessions_.begin(), sessions_, std::ranges::find_if(sessions_, is_holder));
    holder_ = nullptr;
  }
  if (!viewers_.any()) {
    for (Session& session : sessions_) session.mentioned = false;
    mention_soon();
  }
  settle();
}

void DebugServer::on_typed(const Typed& typed) {
  if (!holder_ || typed.turn != turn_ || !holder_->prompt) return;
  holder_->prompt.reset();
  send(*holder_, typed.line);
}

void DebugServer::on_interrupt() {
  if (!holder_) return;
  if (holder_->prompt) return tell_viewer("c continues this rank, and q ends the job");
  if (holder_->stop && holder_->stop->interruptible) {
    return job_.send(holder_->agent, {holder_->number});
  }
  tell_viewer(sformat("{} is busy and cannot be interrupted; a second Ctrl-C acts as usual",
                      name_of(*holder_)));
}

void DebugServer::settle() {
  const bool any_stopped = std::ranges::any_of(
      sessions_, [](const Session& session) { return session.stop.has_value(); });
  if (std::exchange(paused_, any_stopped) != any_stopped) job_.pause(any_stopped);

  Session* const next = next_waiting();
  if (!next || !viewers_.any()) return;
  if (!holder_) return give_turn(*next, false);
  if (!step_is_long_) return;
  tell_viewer(sformat("{} is still running, and may be waiting for a rank that is stopped",
                      name_of(*holder_)));
  give_turn(*next, true);
}

void DebugServer::give_turn(Session& session, bool drop_typed_ahead) {
  holder_ = &session;
  step_timer_.cancel();
  step_is_long_ = false;
  viewers_.send(Take{++turn_, drop_typed_ahead});
  const std::string others = others_than(session);
  tell_viewer(headline(session) +
              (others.empty() ? "" : "\n  Waiting for a turn: " + others + "."));
  viewers_.send_to_others(
      {sformat("hvdrun: {}; another terminal has the prompt\n", plain_text(headline(session)))});
  for (Session& each : sessions_) each.mentioned = true;
  viewers_.send(Text{session.introduction + std::exchange(session.unseen, "")});
  if (session.prompt) show_prompt(session);
}

void DebugServer::show_prompt(const Session& session) {
  const std::optional<int> rank = job_.rank_of(session.process);
  viewers_.send(Prompt{(rank ? sformat("[{}] ", *rank) : "") + plain_text(*session.prompt)});
}

void DebugServer::tell_viewer(const std::string& message) {
  viewers_.send(Text{sformat("hvdrun: {}\n", plain_text(message))});
}

void DebugServer::mention_soon() {
  if (!std::exchange(mention_due_, true))
    mention_timer_.after(kMentionDelay, [this] { mention(); });
}

void DebugServer::mention() {
  mention_due_ = false;
  bool is_news = false;
  for (Session& session : sessions_) {
    is_news |= !std::exchange(session.mentioned, true) && session.stop;
  }
  if (!is_news) return;
  holder_ ? tell_viewer("waiting for a turn: " + others_than(*holder_)) : remind(kFirstReminder);
}

void DebugServer::remind(Duration wait) {
  const Session* const first = next_waiting();
  if (!first || viewers_.any()) return;
  const std::string others = others_than(*first);
  job_.announce(
      sformat("{}{}\n  For the debugger's prompt, run this in a terminal on {}: hvdrun attach {}",
              headline(*first), others.empty() ? "" : "\n  Also stopped: " + others + ".",
              net::own_host_name(), job_.job_id()));
  reminder_.after(wait, [this, wait] { remind(std::min(2 * wait, kLongestReminder)); });
}

DebugServer::Session* DebugServer::next_waiting() {
  const auto found = std::ranges::find_if(
      sessions_, [this](const Session& session) { return session.stop && &session != holder_; });
  return found == sessions_.end() ? nullptr : &*found;
}

std::string DebugServer::name_of(const Session& session) const {
  const std::optional<int> rank = job_.rank_of(session.process);
  std::string name = sformat("{} on {}", rank ? sformat("rank {}", *rank) : "a process of the job",
                             job_.host_of(session.agent));
  if (!session.stop || session.stop->thread.empty()) return name;
  return sformat("{} (thread {})", name, session.stop->thread);
}

std::string DebugServer::headline(const Session& session) const {
  return sformat("{} has stopped at {}", name_of(session),
                 launcher::frame_text(session.stop->place, true));
}

std::string DebugServer::others_than(const Session& session) const {
  std::set<int> ranks;
  bool any = false;
  for (const Session& other : sessions_) {
    if (&other == &session || !other.stop) continue;
    any = true;
    if (const std::optional<int> rank = job_.rank_of(other.process)) ranks.insert(*rank);
  }
  if (ranks.empty()) return any ? "a process of the job" : "";
  return sformat("rank{} {}", ranks.size() == 1 ? "" : "s",
                 launcher::ranges_text({ranks.begin(), ranks.end()}));
}

}  // namespace hvdrun::debug
