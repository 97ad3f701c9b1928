#include "launcher/transport/dial_back/dial_back.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/text.h"
#include "launcher/transport/carrier/child.h"

namespace hvdrun::transport {
namespace {

class DialBackLink : public Link {
 public:
  DialBackLink(std::shared_ptr<AgentStarter> starter, std::unique_ptr<TlsTunnel> tunnel,
               std::string name, bool is_local)
      : starter_(std::move(starter)),
        tunnel_(std::move(tunnel)),
        plain_(tunnel_->open()),
        name_(std::move(name)),
        is_local_(is_local) {
    set_nonblocking(plain_.get());
  }

  [[nodiscard]] int fd() const override { return plain_.get(); }
  [[nodiscard]] std::string kind() const override {
    return starter_->program().kind() + " and TLS";
  }
  [[nodiscard]] bool is_local() const override { return is_local_; }
  [[nodiscard]] std::string diagnostics() override { return starter_->diagnostics(name_); }

 private:
  std::shared_ptr<AgentStarter> starter_;
  std::unique_ptr<TlsTunnel> tunnel_;
  Fd plain_;
  std::string name_;
  bool is_local_;
};

}  // namespace

AgentStarter::AgentStarter(EventLoop& loop, std::unique_ptr<Carrier> program)
    : program_(std::move(program)), watcher_(loop, program_->fd()) {
  watcher_.on_readable([this] { read(); });
}

// A program that has agents exits once they have cleaned up. Aborting srun would kill the agents.
AgentStarter::~AgentStarter() {
  if (!has_links_) program_->abort();
}

std::string AgentStarter::diagnostics(const std::string& name) {
  auto lines = split_copy(program_->diagnostics(), "\n");
  std::erase_if(lines, [&](const std::string& line) {
    const auto words = split(line, " :,*");
    return !name.empty() && line.starts_with(program_->kind() + ": ") &&
           std::ranges::find(words, name) == words.end();
  });
  return join(lines, "\n");
}

void AgentStarter::read() {
  char block[4096];
  const ssize_t got = ::read(program_->fd(), block, sizeof block);
  if (got < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (got <= 0) {
    watcher_.on_readable(nullptr);
    return program_->explain_end([this](const Carrier::Ending& ending) { end(ending); });
  }
  append_to_tail(line_, {block, static_cast<size_t>(got)});
  for (size_t newline; (newline = line_.find('\n')) != std::string::npos;) {
    const std::string line = line_.substr(0, newline);
    line_.erase(0, newline + 1);
    const size_t marker = line.find(kBootMarker);
    if (marker == std::string::npos) continue;
    if (const auto host = waiting_.find(line.substr(0, marker)); host != waiting_.end()) {
      host->second->handle(last_line(line.substr(marker + kBootMarker.size())));
    }
  }
}

void AgentStarter::end(const Carrier::Ending& ending) {
  const ConnectFailure failure = ending.failure.value_or(
      make_failure(Cause::kAgentFailed, ": " + program_->kind() + " ended before it connected"));
  while (!waiting_.empty()) waiting_.begin()->second->fail(failure);
}

DialBack::DialBack(EventLoop& loop, DialBackListener& listener, Duration wait_limit,
                   Outcome outcome)
    : listener_(listener), wait_limit_(wait_limit), outcome_(std::move(outcome)), timer_(loop) {
  start_clock();
}

void DialBack::await_start(const ConnectFailure& reason) {
  timer_.cancel();
  if (outcome_.waiting) outcome_.waiting(reason);
}

void DialBack::start_clock() {
  timer_.after(wait_limit_, [this] {
    const std::string words = starter_ ? last_line(starter_->diagnostics(name_)) : "";
    ConnectFailure failure =
        make_timeout(wait_limit_, " waiting for its agent to connect to the launcher");
    if (!words.empty()) failure.message += ": " + words;
    failure.hint = "Check that workers may connect to the launcher; --port-range sets the port.";
    fail(failure);
  });
}

DialBack::~DialBack() { stop_waiting(); }

void DialBack::await(std::shared_ptr<AgentStarter> starter, std::string name) {
  starter_ = std::move(starter);
  name_ = std::move(name);
  starter_->waiting_[name_] = this;
}

void DialBack::handle(const std::string& report) {
  if (report == "started") {
    if (outcome_.waiting) outcome_.waiting({});
    return start_clock();
  }
  if (report.starts_with("failed ")) return fail(boot_failure(report));
  if (!report.starts_with("key ") || !fingerprint_.empty()) return;
  fingerprint_ = report.substr(4);
  listener_.expect(fingerprint_, [this](std::unique_ptr<TlsTunnel> tunnel) {
    stop_waiting();
    timer_.cancel();
    starter_->has_links_ = true;
    auto link = std::make_unique<DialBackLink>(starter_, std::move(tunnel), name_, is_local_);
    std::exchange(outcome_.connected, nullptr)(std::move(link));
  });
}

void DialBack::fail(const ConnectFailure& failure) {
  stop_waiting();
  timer_.after({}, [this, failure] { std::exchange(outcome_.failed, nullptr)(failure); });
}

void DialBack::stop_waiting() {
  listener_.forget(fingerprint_);
  if (starter_) starter_->waiting_.erase(name_);
}

}  // namespace hvdrun::transport
