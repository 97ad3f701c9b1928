#include "launcher/agent/sync/returning.h"

#include <algorithm>
#include <set>

#include "launcher/agent/sync/changes.h"

namespace hvdrun::sync {
namespace {

using Kind = Entry::Kind;

Written summary_of(const std::vector<Entry>& written) {
  constexpr size_t kNamesSent = 4;
  std::set<std::string> names;
  Written summary;
  for (const Entry& entry : written) {
    const size_t slash = entry.path.find('/');
    const bool is_folder = slash != std::string::npos || entry.kind == Kind::kFolder;
    if (!entry.path.empty()) names.insert(entry.path.substr(0, slash) + (is_folder ? "/" : ""));
    summary.bytes += entry.size;
  }
  summary.name_count = names.size();
  summary.names.assign(names.begin(), std::next(names.begin(), std::min(names.size(), kNamesSent)));
  return summary;
}

/// Gathers small files into one Piece, and limits the unacknowledged pieces to kWindow.
class PieceSender {
 public:
  explicit PieceSender(Exchange& exchange) : exchange_(exchange) {}

  void add(const Entry& entry, std::string_view bytes, bool is_last) {
    piece_.parts.push_back({entry, std::string(bytes), is_last});
    size_ += sizeof entry + entry.path.size() + bytes.size();
    if (size_ >= kBlockBytes) flush();
  }

  void flush() {
    size_ = 0;
    if (piece_.parts.empty()) return;
    exchange_.send(std::exchange(piece_, {}));
    if (++sent_ >= kWindow && !exchange_.receive<Taken>().wants_more) {
      throw Error("the launcher takes no more");
    }
  }

 private:
  Exchange& exchange_;
  Piece piece_;
  size_t size_ = 0;
  int64_t sent_ = 0;
};

/// Returns why it could not be sent, or nothing.
std::string send_entry(const std::string& copy, Entry entry, PieceSender& sender) {
  const std::string path = joined(copy, entry.path);
  if (entry.kind == Kind::kOther) {
    // Pipes and sockets hold nothing, but this may be a folder that could not be listed.
    struct stat status{};
    const bool is_special = ::lstat(path.c_str(), &status) == 0 && !S_ISDIR(status.st_mode);
    return is_special ? "" : "cannot list " + path;
  }
  if (entry.kind == Kind::kLink) entry.content = link_target(path);
  if (entry.kind == Kind::kFile &&
      !read_in_parts(path, [&](std::string_view part) { sender.add(entry, part, false); })) {
    return "cannot read " + path + ": " + errno_text();
  }
  sender.add(entry, "", true);
  return "";
}

}  // namespace

void return_written(const Copy& copy, Exchange& exchange) {
  Returned result;
  try {
    std::vector<Entry> written;
    if (!copy.watch.is_surely_unchanged()) {
      written = find_changes(copy.path, copy.record, Search::kWhole, exchange).written;
    }
    exchange.send(summary_of(written));
    const std::vector<std::string> paths = exchange.receive<Fetch>().paths;
    PieceSender sender(exchange);
    for (const Entry& entry : written) {
      const auto is_asked = [&](const std::string& path) {
        return is_within(entry.path, path) ||
               (entry.kind == Kind::kOther && is_within(path, entry.path));
      };
      if (std::ranges::none_of(paths, is_asked)) continue;
      const std::string error = send_entry(copy.path, entry, sender);
      if (result.error.empty()) result.error = error;
    }
    sender.flush();
  } catch (const Error& error) {
    result.error = error.what();
  }
  exchange.send(result);
}

}  // namespace hvdrun::sync
