#include "launcher/sync/outputs.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/format.h"
#include "base/text.h"
#include "launcher/spec/sync_options.h"
#include "launcher/spec/wording.h"

namespace hvdrun::sync {
namespace {

using launcher::HostFacts;
using launcher::size_text;

constexpr Duration kProgressPause = std::chrono::seconds(3);

std::string names_of(const Written& written) {
  const uint64_t more = written.name_count - written.names.size();
  return join(written.names, ", ") + (more > 0 ? sformat(" and {} more", more) : "");
}

std::string lines_of(const HostFacts& facts) {
  std::string text;
  for (const auto& [fact, hosts] : facts.groups()) text += sformat("\n  {}: {}", hosts, fact);
  return text;
}

}  // namespace

Outputs::Outputs(const std::string& folder, const std::string& job, std::vector<std::string> paths,
                 Announce announce)
    : folder_(folder),
      waiting_folder_(joined(folder, "hvdrun-results-" + job)),
      paths_(std::move(paths)),
      announce_(std::move(announce)) {}

void Outputs::used(const Placed& placed, const std::string& host) {
  if (!copies_.contains(placed.copy_id)) ids_.push_back(placed.copy_id);
  Copy& copy = copies_[placed.copy_id];
  copy.path = placed.copy;
  if (std::ranges::find(copy.hosts, host) == copy.hosts.end()) copy.hosts.push_back(host);
  ++copy.agents;
  copy.written.reset();
}

Fetch Outputs::written(const std::string& id, const Written& summary) {
  Copy& copy = copies_.at(id);
  if (--copy.agents > 0) return {};
  copy.written = summary;
  if (paths_.empty()) return {};
  std::string name = copy.hosts.front();
  std::ranges::replace(name, '/', '_');
  std::string folder = joined(waiting_folder_, name);
  if (copy.files) {
    // An earlier attempt has brought back an earlier state of the same copy.
    folder = copy.files->folder();
    remove_tree(folder);
  }
  while (exists(folder)) folder += '+';
  copy.files.emplace(folder, paths_);
  copy.error.clear();
  if (fetching_++ == 0) next_progress_ = Clock::now() + kProgressPause;
  return {paths_};
}

void Outputs::lost(const std::string& id) { --copies_.at(id).agents; }

bool Outputs::take(const std::string& id, const Piece& piece) {
  Copy& copy = copies_.at(id);
  if (!copy.error.empty()) return false;
  try {
    open_waiting_folder();
    for (const Piece::Part& part : piece.parts) {
      copy.files->add(part);
      fetched_bytes_ += part.bytes.size();
    }
  } catch (const Error& error) {
    copy.error = error.what();
    return false;
  }
  if (Clock::now() >= next_progress_) {
    next_progress_ = Clock::now() + kProgressPause;
    announce_(sformat("sync: {} brought back so far", size_text(fetched_bytes_)));
  }
  return true;
}

void Outputs::open_waiting_folder() const {
  if (::mkdir(waiting_folder_.c_str(), 0700) != 0) {
    if (errno != EEXIST) throw_errno("cannot create " + waiting_folder_);
    return;
  }
  // Neither git nor the next --sync should treat this folder as part of the project.
  const std::string path = waiting_folder_ + "/.gitignore";
  const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file || !write_all(file.get(), "*\n")) throw_errno("cannot write " + path);
}

void Outputs::returned(const std::string& id, const std::string& error) {
  Copy& copy = copies_.at(id);
  --fetching_;
  copy.files->drop_unfinished();
  if (copy.error.empty()) copy.error = error;
}

bool Outputs::awaits_hosts() const {
  return fetching_ > 0 ||
         std::ranges::any_of(copies_, [](const auto& entry) { return entry.second.agents > 0; });
}

void Outputs::say_where() const {
  HostFacts places;
  HostFacts unknown;
  uint64_t bytes = 0;
  for (const std::string& id : ids_) {
    const Copy& copy = copies_.at(id);
    for (const std::string& host : copy.hosts) {
      if (!copy.written) {
        unknown.add(host, copy.path);
      } else if (copy.written->name_count > 0) {
        places.add(host, sformat("{} ({})", copy.path, names_of(*copy.written)));
      }
    }
    if (copy.written) bytes += copy.written->bytes;
  }
  if (!places.empty()) {
    announce_(sformat("ranks wrote {} into the copies of --sync, where it stays:{}{}",
                      size_text(bytes), lines_of(places),
                      paths_.empty() ? "\n  --sync-back PATH brings such files back." : ""));
  }
  if (!unknown.empty()) {
    announce_(sformat("warning: these hosts did not say what ranks wrote{}; it stays in:{}",
                      paths_.empty() ? "" : ", so none of it was brought back", lines_of(unknown)));
  }
}

std::string Outputs::finish(Ending ending) {
  say_where();
  if (paths_.empty() || copies_.empty()) return "";
  HostFacts failures;
  std::vector<ReturnedFiles*> sources;
  bool has_lost_a_host = false;
  for (const std::string& id : ids_) {
    Copy& copy = copies_.at(id);
    if (copy.files) sources.push_back(&*copy.files);
    if (!copy.error.empty()) failures.add(copy.hosts.front(), copy.error);
    has_lost_a_host |= !copy.written;
  }
  if (failures.empty() && fetching_ == 0 && (ending.may_lose_hosts || !has_lost_a_host)) {
    put_in_place(sources, ending.some_ran_in_folder);
    return "";
  }
  for (ReturnedFiles* source : sources) source->drop_unfinished();
  return sformat("--sync-back did not get everything{}{}", lines_of(failures),
                 exists(waiting_folder_) ? "\n  What did come is in " + waiting_folder_ : "");
}

void Outputs::put_in_place(const std::vector<ReturnedFiles*>& sources, bool some_ran_in_folder) {
  bool is_any_left = false;
  for (const std::string& path : paths_) {
    const std::string name = path.empty() ? "what ranks wrote" : path;
    const bool has_come = std::ranges::any_of(sources, [&](const ReturnedFiles* source) {
      return std::ranges::any_of(source->entries(),
                                 [&](const auto& entry) { return is_within(entry.first, path); });
    });
    if (!has_come) {
      // Ranks on a host that shares the folder write here themselves.
      if (some_ran_in_folder && exists(joined(folder_, path))) continue;
      announce_(sformat("warning: --sync-back: no rank wrote {}", path));
    } else if (const std::string why = move_into_place(path, sources, folder_); why.empty()) {
      announce_("brought back " + name);
    } else {
      is_any_left = true;
      announce_(sformat("brought back {} to {}, since {}", name,
                        joined(waiting_folder_ + "/HOST", path), why));
    }
  }
  if (!is_any_left) remove_tree(waiting_folder_);
}

}  // namespace hvdrun::sync
