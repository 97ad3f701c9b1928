#include "launcher/transport/carrier/agent_bootstrap.h"

#include <sys/socket.h>

#include <cerrno>
#include <utility>

#include "base/format.h"
#include "base/text.h"
#include "launcher/transport/carrier/child.h"

namespace hvdrun::transport {

AgentBootstrap::AgentBootstrap(EventLoop& loop, std::unique_ptr<Carrier> carrier,
                               const AgentImage& image, Duration wait_limit, Outcome outcome)
    : carrier_(std::move(carrier)),
      watcher_(std::make_unique<FdWatcher>(loop, carrier_->fd())),
      image_(image),
      wait_limit_(wait_limit),
      outcome_(std::move(outcome)),
      timer_(loop) {
  watcher_->on_readable([this] { read(); });
  expect_progress();
}

AgentBootstrap::~AgentBootstrap() {
  if (carrier_) carrier_->abort();
}

// Takes at most one line, so that the agent's bytes stay in the stream.
void AgentBootstrap::read() {
  char block[4096];
  const ssize_t seen = ::recv(carrier_->fd(), block, sizeof block, MSG_PEEK);
  if (seen < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (seen <= 0) return explain_end();
  const size_t newline = std::string_view(block, seen).find('\n');
  const bool complete = newline != std::string_view::npos;
  const ssize_t taken = ::recv(carrier_->fd(), block, complete ? newline + 1 : seen, 0);
  if (taken <= 0) return;
  append_to_tail(line_, {block, static_cast<size_t>(taken)});
  if (!complete) return;

  const std::string line = std::exchange(line_, {});
  if (!line.starts_with(kBootMarker)) return append_to_tail(login_output_, line);
  handle(line.substr(kBootMarker.size()));
}

void AgentBootstrap::handle(const std::string& report) {
  if (report == "send\n") {
    const std::string sum = image_.sha256() + "\n";  // The idle socket has room for this.
    ::send(carrier_->fd(), sum.data(), sum.size(), MSG_NOSIGNAL);
    unsent_ = image_.bytes;
    watcher_->on_writable([this] { upload(); });
  } else if (report == "ready\n") {
    watcher_.reset();
    timer_.cancel();
    std::exchange(outcome_.connected, nullptr)(std::move(carrier_));
  } else if (report.starts_with("failed ")) {
    fail(boot_failure(report));
  } else if (report == "ping\n") {
    ::send(carrier_->fd(), "\n", 1, MSG_NOSIGNAL);
  } else if (report == "deaf\n") {
    fail(make_failure(Cause::kNoStdin));
  } else if (report.ends_with("\r\n")) {
    fail(make_failure(Cause::kAgentFailed, ": the command runs on a terminal, which alters bytes"));
  }
}

void AgentBootstrap::upload() {
  const ssize_t sent = ::send(carrier_->fd(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
  if (sent < 0 && (errno == EAGAIN || errno == EINTR)) return;
  // After an error, drop the rest. The reading side then sees the stream end and reports why.
  unsent_.remove_prefix(sent < 0 ? unsent_.size() : sent);
  if (unsent_.empty()) watcher_->on_writable(nullptr);
  expect_progress();
}

void AgentBootstrap::explain_end() {
  watcher_.reset();
  carrier_->explain_end([this](const Carrier::Ending& ending) {
    if (ending.failure) return fail(*ending.failure);
    std::string words = last_line(carrier_->diagnostics());
    if (words.empty()) words = last_line(login_output_ + line_);
    ConnectFailure failure = make_failure(Cause::kAgentFailed, ": the remote shell ended");
    if (ending.status >= 0) failure.message += sformat(" with code {}", ending.status);
    if (!words.empty()) failure.message += ": " + words;
    failure.hint = "Check that the account may run commands there, and its shell's start-up files.";
    fail(failure);
  });
}

void AgentBootstrap::expect_progress() {
  timer_.after(wait_limit_, [this] {
    if (!carrier_->logged_in() && login_output_.empty() && line_.empty()) {
      return fail(make_timeout(wait_limit_));
    }
    ConnectFailure failure = make_timeout(wait_limit_, " in the remote shell, after login");
    failure.hint = "Look for a start-up file that waits for input, or a stuck home folder.";
    fail(failure);
  });
}

void AgentBootstrap::fail(ConnectFailure failure) {
  watcher_.reset();
  timer_.cancel();
  std::exchange(outcome_.failed, nullptr)(std::move(failure));
}

}  // namespace hvdrun::transport
