#include "launcher/output/torchrun_logs.h"

#include <fcntl.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "contract/variables.h"
#include "launcher/spec/wording.h"

namespace hvdrun::launcher {
namespace {

namespace fs = std::filesystem;
using protocol::Environment;
using protocol::Stream;

constexpr char kNoFolder[] = "/dev/null";
constexpr char kDefaultPrefix[] = "[${role_name}${local_rank}]:";
constexpr size_t kLongestLine = size_t{1} << 20;
constexpr Stream kStreams[] = {Stream::kStdout, Stream::kStderr};

void make_log_dir(const std::string& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw InputError(sformat("--log-dir: cannot create {}: {}", folder, error.message()));
}

/// Creates a folder whose name is `stem` and some random letters.
std::string make_unique_folder(const std::string& stem) {
  std::string path = stem + "XXXXXX";
  if (::mkdtemp(path.data()) != nullptr) return path;
  throw InputError(sformat("--log-dir: cannot create a folder in {}: {}",
                           fs::path(stem).parent_path().string(), errno_text()));
}

std::string as_file_name(std::string text) {
  std::ranges::replace(text, '/', '_');
  return text.substr(0, 100);
}

std::string variable_of(const protocol::Spawn& spawn, const char* name, const std::string& unset) {
  const auto found = spawn.variables.find(name);
  return found != spawn.variables.end() && found->second ? *found->second : unset;
}

/// Replaces $name and ${name}, and $$ with $. An unknown name stays as it is.
std::string filled_in(std::string_view text, const Environment& values) {
  std::string result;
  for (size_t at = 0; (at = text.find('$')) != std::string_view::npos;) {
    result += text.substr(0, at);
    text.remove_prefix(at + 1);
    const bool braced = text.starts_with('{');
    const std::string_view rest = text.substr(braced ? 1 : 0);
    const auto in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    const std::string name(rest.begin(), std::ranges::find_if_not(rest, in_name));
    if (values.contains(name) && (!braced || rest.substr(name.size()).starts_with('}'))) {
      result += values.at(name);
      text.remove_prefix(name.size() + (braced ? 2 : 0));
    } else {
      result += '$';
      if (text.starts_with('$')) text.remove_prefix(1);
    }
  }
  return result.append(text);
}

const std::vector<std::string>& filters_for(const TorchrunLogOptions& logs, Stream stream) {
  return stream == Stream::kStdout ? logs.stdout_filters : logs.stderr_filters;
}

}  // namespace

TorchrunLogs::TorchrunLogs(const TorchrunOptions& options, AsyncWriter& writer)
    : options_(options), writer_(writer) {
  const TorchrunLogOptions& logs = options.logs;
  if (logs.directory == kNoFolder) return;
  if (!logs.directory.empty()) {
    make_log_dir(root_ = logs.directory);
  } else if (!logs.redirects.empty() || !logs.tee.empty()) {
    std::error_code error;
    const fs::path temporary = fs::temp_directory_path(error);
    root_ = make_unique_folder((error ? "/tmp" : temporary) / "torchelastic_");
    if (!logs.redirects.empty()) announce("redirected output goes to " + root_);
  }
}

void TorchrunLogs::start(const protocol::Spawn& spawn, const std::string& host,
                         const std::string& host_name) {
  const TorchrunLogOptions& logs = options_.logs;
  if (!spawn.id.is_rank() || (root_.empty() && logs.shown_local_ranks.empty())) return;
  const std::string local_text = variable_of(spawn, contract::kLocalRankVariable, "0");
  const int local_rank = static_cast<int>(parse_integer(local_text).value_or(0));
  const bool passes_filter =
      logs.shown_local_ranks.empty() || std::ranges::count(logs.shown_local_ranks, local_rank) > 0;
  Rank& rank = ranks_[spawn.id];
  for (Route& route : rank.routes) route.shown = passes_filter;
  if (root_.empty()) return;

  const std::string attempt = attempt_folder(
      options_.run_id.empty() ? variable_of(spawn, contract::kJobIdVariable, "") : options_.run_id,
      host);
  make_log_dir(rank.folder = sformat("{}/{}", attempt, local_rank));
  for (const Stream stream : kStreams) {
    const char* name = stream == Stream::kStdout ? "stdout" : "stderr";
    const int bit = stream == Stream::kStdout ? 1 : 2;
    const bool is_teed = (logs.tee.of(local_rank) & bit) != 0;
    if (!is_teed && (logs.redirects.of(local_rank) & bit) == 0) continue;
    Route& route = rank.routes[static_cast<int>(stream)];
    route.file = open(sformat("{}/{}.log", rank.folder, name));
    route.shown = passes_filter && is_teed;
    if (!route.shown) continue;
    route.prefix = filled_in(logs.prefix_template.empty() ? kDefaultPrefix : logs.prefix_template,
                             {{"role_name", variable_of(spawn, "ROLE_NAME", options_.role)},
                              {"local_rank", local_text},
                              {"rank", variable_of(spawn, contract::kRankVariable, "")},
                              {"hostname", host_name}});
    if (filters_for(logs, stream).empty()) continue;
    route.filtered_file = open(sformat("{}/filtered_{}.log", attempt, name));
  }
}

std::string TorchrunLogs::attempt_folder(const std::string& run_id, const std::string& host) {
  std::string& folder = folders_by_host_[host];
  if (folder.empty()) {
    folder =
        make_unique_folder(sformat("{}/{}_{}_", root_, as_file_name(run_id), as_file_name(host)));
  }
  return sformat("{}/attempt_{}", folder, attempt_);
}

int TorchrunLogs::open(const std::string& path) {
  Fd& file = files_[path];
  if (file) return file.get();
  // Each rank also has its share of the launcher's other descriptors.
  reserve_descriptors(files_.size() + 10 * ranks_.size());
  file.reset(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!file) throw InputError(sformat("--log-dir: cannot write {}: {}", path, errno_text()));
  return file.get();
}

void TorchrunLogs::write(const protocol::Output& output) {
  const auto rank = ranks_.find(output.id);
  if (rank == ranks_.end()) return;
  Route& route = rank->second.routes[static_cast<int>(output.stream)];
  if (route.file >= 0) writer_.write(route.file, output.bytes);
  if (route.filtered_file >= 0) copy_matching_lines(route, output.stream, output.bytes);
}

void TorchrunLogs::copy_matching_lines(Route& route, Stream stream, std::string_view bytes) {
  std::string& line = route.unfinished_line;
  std::string copies;
  for (const char c : bytes) {
    if (c != '\n') line += c;
    if (c != '\n' && line.size() < kLongestLine) continue;
    const auto is_in_line = [&](const std::string& phrase) { return contains(line, phrase); };
    if (std::ranges::any_of(filters_for(options_.logs, stream), is_in_line)) {
      copies += sformat("{}{}\n", *route.prefix, line);
    }
    line.clear();
  }
  writer_.write(route.filtered_file, std::move(copies));
}

void TorchrunLogs::end_lines(Rank& rank) {
  for (const Stream stream : kStreams) {
    Route& route = rank.routes[static_cast<int>(stream)];
    if (!route.unfinished_line.empty()) copy_matching_lines(route, stream, "\n");
  }
}

void TorchrunLogs::finish(const protocol::Exit& exit) {
  const auto rank = ranks_.find(exit.id);
  if (rank == ranks_.end() || root_.empty() || exit.recorded_error.empty()) return;
  // Write errors are ignored: the failure block shows the same error, and must still be printed.
  std::ofstream(rank->second.folder + "/error.json") << exit.recorded_error;
}

void TorchrunLogs::end_attempt() {
  ++attempt_;
  for (auto& [id, rank] : ranks_) end_lines(rank);
  ranks_.clear();
  if (files_.empty()) return;
  std::vector<std::string> paths;
  paths.reserve(files_.size());
  for (const auto& [path, file] : files_) paths.push_back(path);
  writer_.then([this, paths = std::move(paths)] {
    for (const std::string& path : paths) files_.erase(path);
  });
}

const TorchrunLogs::Route* TorchrunLogs::route_of(protocol::ProcessId id, Stream stream) const {
  const auto rank = ranks_.find(id);
  return rank == ranks_.end() ? nullptr : &rank->second.routes[static_cast<int>(stream)];
}

bool TorchrunLogs::shows(protocol::ProcessId id, Stream stream) const {
  const Route* route = route_of(id, stream);
  return route == nullptr || route->shown;
}

std::optional<std::string> TorchrunLogs::prefix(protocol::ProcessId id, Stream stream) const {
  const Route* route = route_of(id, stream);
  return route == nullptr ? std::nullopt : route->prefix;
}

std::string TorchrunLogs::path_of(int fd) const {
  const auto found =
      std::ranges::find_if(files_, [&](const auto& entry) { return entry.second.get() == fd; });
  return found == files_.end() ? "" : found->first;
}

}  // namespace hvdrun::launcher
