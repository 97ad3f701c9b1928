#include "launcher/elastic/discovery_script.h"

#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "launcher/spec/start_failure.h"

namespace hvdrun::elastic {
namespace {

constexpr auto kInterval = std::chrono::seconds(1);
constexpr size_t kMaxOutputBytes = size_t{4} << 20;

}  // namespace

DiscoveryScript::DiscoveryScript(EventLoop& loop, const Options& options, Callbacks callbacks)
    : loop_(loop), options_(options), callbacks_(std::move(callbacks)), timer_(loop) {
  timer_.after({}, [this] { run(); });
}

DiscoveryScript::~DiscoveryScript() { end_run(); }

void DiscoveryScript::run() {
  output_.clear();
  try {
    child_ = std::make_unique<transport::Child>(
        loop_, std::vector<std::string>{"/bin/sh", "-c", options_.script});
  } catch (const Error& error) {
    return fail(sformat("did not start: {}", error.what()));
  }
  ::shutdown(child_->stream(), SHUT_WR);
  // Watch for the exit, not for the end of the output: a leftover process may keep the stream open.
  child_->on_exit([this](int status) { exited(status); });
  watcher_ = std::make_unique<FdWatcher>(loop_, child_->stream());
  watcher_->on_readable([this] {
    read_output();
    if (output_.size() > kMaxOutputBytes) fail(sformat("printed over {} bytes", kMaxOutputBytes));
  });
  timer_.after(options_.script_timeout, [this] {
    fail(sformat("did not finish within {:g} s, the --discovery-timeout",
                 to_seconds(options_.script_timeout)));
  });
}

bool DiscoveryScript::read_output() {
  char block[65536];
  const ssize_t count = ::read(child_->stream(), block, sizeof block);
  if (count > 0) output_.append(block, count);
  if (count == 0) watcher_->on_readable(nullptr);
  return count > 0;
}

void DiscoveryScript::exited(int status) {
  while (output_.size() <= kMaxOutputBytes && read_output()) continue;
  if (status != 0) {
    const std::string said = last_line(child_->stderr_tail());
    return fail(sformat("exited with code {}{}{}", status, said.empty() ? "" : ": ", said));
  }
  discovery::HostList list;
  try {
    list = discovery::parse_discovered_hosts(output_, "its output");
  } catch (const InputError& error) {
    return fail(sformat("printed no list of hosts: {}", error.what()));
  }
  for (discovery::Host& host : list.hosts) {
    if (!host.slots) host.slots = options_.default_slots;
    if (options_.ranks_per_host) discovery::set_ranks(host, *options_.ranks_per_host);
  }
  end_run();
  has_listed_ = true;
  if (!std::exchange(last_failure_, "").empty())
    callbacks_.announce("the discovery script works again");
  for (const std::string& warning : list.warnings) {
    if (warnings_.insert(warning).second)
      callbacks_.announce("warning: discovery script: " + warning);
  }
  callbacks_.listed(list.hosts);
}

void DiscoveryScript::end_run() {
  if (child_) child_->terminate(SIGKILL);
  watcher_.reset();
  child_.reset();
  timer_.after(kInterval, [this] { run(); });
}

void DiscoveryScript::fail(const std::string& why) {
  end_run();
  if (!has_listed_) throw launcher::StartFailure(kBadInputStatus, "the discovery script " + why);
  if (std::exchange(last_failure_, why) == why) return;
  callbacks_.announce(
      sformat("warning: the discovery script {}\n  Its last list of hosts stays in force.", why));
}

discovery::HostList discover_once(const Options& options) {
  EventLoop loop;
  discovery::HostList result;
  const auto keep = [&](const std::vector<discovery::Host>& hosts) {
    result.hosts = hosts;
    loop.stop();
  };
  const DiscoveryScript script(loop, options, {keep, [](const std::string&) {}});
  loop.run();
  if (result.hosts.empty()) throw InputError("the discovery script lists no hosts at present");
  return result;
}

}  // namespace hvdrun::elastic
