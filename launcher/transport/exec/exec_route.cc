#include "launcher/transport/exec/exec_route.h"

#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/shell_words.h"
#include "base/text.h"
#include "launcher/transport/carrier/agent_bootstrap.h"
#include "launcher/transport/dial_back/dial_back.h"
#include "launcher/transport/exec/scheduler_route.h"

namespace hvdrun::transport {
namespace {

using Words = std::vector<std::string>;

/// The template's words with {host} and {command} filled in, or appended where it has none.
Words fill_in(Words words, const std::string& host, const std::string& script) {
  const auto replace = [&](std::string_view field, const std::string& value) {
    bool found = false;
    for (auto& word : words) {
      for (size_t at = 0; (at = word.find(field, at)) != std::string::npos; at += value.size()) {
        word.replace(at, field.size(), value);
        found = true;
      }
    }
    return found;
  };
  if (!replace("{host}", host)) words.push_back(host);
  if (!replace("{command}", "exec /bin/sh -c " + shell_quote(script))) {
    words.insert(words.end(), {"/bin/sh", "-c", script});
  }
  return words;
}

class ExecRoute : public Route {
 public:
  ExecRoute(EventLoop& loop, const Options& options)
      : loop_(loop),
        options_(options),
        image_(options.agent_path),
        words_(options.remote_exec),
        name_(words_.front().substr(words_.front().rfind('/') + 1)) {
    if (name_ != "kubexec.sh") return;
    has_stdin_ = false;
    if (words_.size() == 1) words_.insert(words_.end(), {"{host}", "{command}"});
  }

  std::unique_ptr<ConnectAttempt> start(const Destination& destination, Outcome outcome) override {
    if (!has_stdin_) {
      if (!listener_) listener_.emplace(loop_, image_, options_);
      auto attempt = std::make_unique<DialBack>(loop_, *listener_, options_.connect_timeout,
                                                std::move(outcome));
      auto program = run(destination, dial_back_script(image_, listener_->target(), ""));
      attempt->await(std::make_shared<AgentStarter>(loop_, std::move(program)), "");
      return attempt;
    }
    outcome.failed = [this, failed = outcome.failed](const ConnectFailure& failure) {
      if (failure.cause == Cause::kNoStdin) has_stdin_ = false;
      failed(failure);
    };
    return std::make_unique<AgentBootstrap>(loop_,
                                            run(destination, stdin_check() + boot_script(image_)),
                                            image_, options_.connect_timeout, std::move(outcome));
  }

 private:
  std::unique_ptr<Carrier> run(const Destination& destination, const std::string& script) {
    const auto classify = [name = name_](int status, const std::string& errors) {
      if (status == 0) return std::optional<ConnectFailure>();
      // A pod that does not exist yet may still appear, but a missing permission is permanent.
      const std::string words = last_line(errors);
      const bool denied = contains(lower(words), "forbidden") || contains(words, "Unauthorized");
      return std::optional(ConnectFailure{
          denied ? Cause::kOther : Cause::kUnreachable,
          sformat("{} exited with code {}{}{}", name, status, words.empty() ? "" : ": ", words)});
    };
    return run_carrier_program(loop_, name_, fill_in(words_, destination.host, script), classify);
  }

  EventLoop& loop_;
  const Options& options_;
  const AgentImage image_;
  Words words_;
  const std::string name_;
  bool has_stdin_ = true;
  std::optional<DialBackListener> listener_;
};

}  // namespace

std::unique_ptr<Route> make_exec_route(EventLoop& loop, const Options& options) {
  if (auto route = make_scheduler_route(loop, options)) return route;
  return std::make_unique<ExecRoute>(loop, options);
}

}  // namespace hvdrun::transport
