#include "launcher/transport/ssh/shared_query.h"

#include <set>

#include "base/fd.h"
#include "base/log.h"
#include "base/text.h"

namespace hvdrun::transport {
namespace {

namespace fs = std::filesystem;

// A `Match exec` that hangs for the first host must not make the others fail too.
constexpr auto kLongestWait = std::chrono::milliseconds(500);

/// The contents of the files that ssh has read. Empty if any of them may have changed since.
std::vector<std::string> files_in(const std::string& log, fs::file_time_type read_after) {
  constexpr std::string_view kReport = "debug1: Reading configuration data ";
  std::set<std::string> paths;
  for (const std::string_view line : split(log, "\r\n")) {
    if (line.starts_with(kReport)) paths.emplace(line.substr(kReport.size()));
  }
  std::vector<std::string> texts;
  for (const std::string& path : paths) {
    std::error_code error;
    auto text = fs::is_regular_file(path, error) ? read_file(path) : std::nullopt;
    if (!text || fs::last_write_time(path, error) >= read_after || error) return {};
    texts.push_back(std::move(*text));
  }
  return texts;
}

}  // namespace

bool SharedQuery::claim() {
  const std::lock_guard lock(mutex_);
  if (claimed_at_) return false;
  claimed_at_ = fs::file_time_type::clock::now();
  deadline_ = Clock::now() + kLongestWait;
  return true;
}

void SharedQuery::publish(const Destination& destination, const Options& options, HostConfig config,
                          const std::string& log) {
  std::vector<std::string> texts = files_in(log, *claimed_at_);
  const std::lock_guard lock(mutex_);
  if (!texts.empty() && config["hostname"] == std::vector{destination.host}) {
    texts.push_back(join(options.ssh_options, "\n"));
    alike_ = AlikeHosts::of(destination.host, texts);
  }
  destination_ = destination;
  config_ = std::move(config);
  is_published_ = true;
  published_.notify_all();
}

std::optional<HostConfig> SharedQuery::answer_for(const Destination& destination,
                                                  const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (!published_.wait_until(lock, stop, deadline_, [this] { return is_published_; })) return {};
  lock.unlock();
  if (!alike_ || !alike_->includes(destination.host) || destination.user != destination_.user ||
      destination.port != destination_.port) {
    return {};
  }
  log(LogLevel::kDebug, "{}: has the same ssh_config as {}", destination.host, destination_.host);
  HostConfig config = config_;
  config["hostname"] = {destination.host};
  if (config.contains("host")) config["host"] = {destination.host};
  return config;
}

}  // namespace hvdrun::transport
