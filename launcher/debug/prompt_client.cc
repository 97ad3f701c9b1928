#include "launcher/debug/prompt_client.h"

#include "launcher/debug/debug_socket.h"

namespace hvdrun::debug {
namespace {

using namespace std::chrono_literals;
using launcher::Screen;

// No signal says that a running process has been brought to the foreground.
constexpr Duration kCheckInterval = 250ms;
// What was typed ahead of `continue` is kept for a breakpoint that comes within this time.
constexpr Duration kTypeAheadTime = 1s;
constexpr Duration kDoublePress = 1s;

}  // namespace

PromptClient::PromptClient(EventLoop& loop, launcher::Console& console, std::function<Fd()> connect)
    : loop_(loop),
      console_(console),
      connect_(std::move(connect)),
      window_(launcher::window_of(keyboard_.fd(), console.terminal_type())),
      own_screen_({.terminal = true}, window_),
      checker_(loop) {
  if (!has_terminal()) return;
  key_watcher_.emplace(loop, keyboard_.fd());
  check();
}

PromptClient::~PromptClient() { handle(Release{}); }

void PromptClient::check() {
  checker_.after(kCheckInterval, [this] { check(); });
  if (!channel_) connect();
  if (!channel_) return;
  set_available(keyboard_.in_foreground());
  if (turn_) keyboard_.take(window_ != nullptr);
}

void PromptClient::connect() {
  socket_ = connect_();
  if (!socket_) return;
  const auto frame = [this](std::string_view bytes) {
    std::visit([this](const auto& held) { handle(held); }, wire::decode<ToViewer>(bytes));
  };
  const auto ended = [this](protocol::Channel::End) {
    set_available(false);
    channel_.reset();
    socket_.reset();
  };
  channel_.emplace(loop_, socket_.get(), socket_.get(), protocol::Channel::Callbacks{frame, ended});
  channel_->expect_heartbeats(kViewerSilence);
}

void PromptClient::set_available(bool available) {
  if (std::exchange(available_, available) == available) return;
  if (!available) handle(Release{});
  send(Available{available});
}

void PromptClient::suspend() {
  if (!channel_) return;
  set_available(false);
  checker_.after(kCheckInterval, [this] { check(); });
}

void PromptClient::send(const FromViewer& message) {
  if (channel_) channel_->send(wire::encode(message));
}

void PromptClient::handle(const Take& message) {
  if (!keyboard_.in_foreground()) set_available(false);
  if (!available_) return;
  drop_prompt();
  if (message.drop_typed_ahead) keyboard_.read();
  if (message.drop_typed_ahead || (!turn_ && Clock::now() - released_at_ > kTypeAheadTime)) {
    typed_ahead_.clear();
  }
  turn_ = message.turn;
  keyboard_.take(window_ != nullptr);
  draw([](Screen& screen, std::string& out) { screen.hide_bars(true, out); });
}

void PromptClient::handle(const Text& message) {
  if (!available_) return;
  draw([&](Screen& screen, std::string& out) { screen.add_lines(message.lines, out); });
}

void PromptClient::handle(const Prompt& message) {
  if (!turn_) return;
  prompting_ = true;
  editor_.begin(message.text);
  key_watcher_->on_readable([this] { read_keys(); });
  edit();
}

void PromptClient::handle(const Release&) {
  if (!std::exchange(turn_, std::nullopt)) return;
  // Discard unfinished input, which was meant for the rank that has left the prompt.
  if (prompting_) typed_ahead_.clear();
  drop_prompt();
  typed_ahead_ += keyboard_.release();
  released_at_ = Clock::now();
  draw([](Screen& screen, std::string& out) { screen.hide_bars(false, out); });
}

void PromptClient::read_keys() {
  if (!keyboard_.in_foreground()) return set_available(false);
  typed_ahead_ += keyboard_.read();
  edit();
}

void PromptClient::edit() {
  const std::optional<std::string> line = editor_.feed(typed_ahead_);
  draw([&](Screen& screen, std::string& out) {
    screen.set_input(editor_.line(), out);
    if (line) screen.accept_input(out);
  });
  if (!line) return;
  drop_prompt();
  interrupted_at_.reset();
  send(Typed{*turn_, {*line}});
}

void PromptClient::drop_prompt() {
  if (!std::exchange(prompting_, false)) return;
  key_watcher_->on_readable(nullptr);
  draw([](Screen& screen, std::string& out) { screen.set_input(std::nullopt, out); });
}

bool PromptClient::interrupt() {
  const TimePoint now = Clock::now();
  if (!turn_ || (interrupted_at_ && now - *interrupted_at_ < kDoublePress)) return false;
  interrupted_at_ = now;
  typed_ahead_.clear();
  if (prompting_) {
    editor_.begin(editor_.line().prompt);
    edit();
  }
  send(Interrupt{});
  return true;
}

void PromptClient::draw(const launcher::Drawing& drawing) {
  if (console_.draw(drawing)) return;
  std::string out;
  drawing(own_screen_, out);
  if (!own_writer_) own_writer_.emplace(loop_, [](int, int) {});
  own_writer_->write(keyboard_.fd(), std::move(out));
}

}  // namespace hvdrun::debug
