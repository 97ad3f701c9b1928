#include "launcher/sync/job_code.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <ctime>

#include "base/format.h"
#include "base/text.h"
#include "launcher/protocol/token.h"
#include "launcher/spec/agent_setup.h"
#include "launcher/spec/sync_options.h"
#include "launcher/sync/absolute_paths.h"

namespace hvdrun::launcher {
namespace {

/// Such as "20270101-093000-1f3a9c".
std::string time_and_token() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  char text[32];
  std::strftime(text, sizeof text, "%Y%m%d-%H%M%S-", ::localtime_r(&now, &local));
  return text + protocol::make_token().substr(0, 6);
}

/// The folder's own name, in characters that need no quotes.
std::string label_of(const std::string& folder) {
  std::string label = folder.substr(folder.rfind('/') + 1, 40);
  std::ranges::replace_if(label, [](unsigned char c) { return !std::isalnum(c) && c != '-'; }, '_');
  return label.empty() ? "root" : label;
}

}  // namespace

JobCode::JobCode(JobSpec& spec, sync::Announce announce)
    : spec_(spec),
      announce_(std::move(announce)),
      scripts_(spec),
      progress_("sent to", announce_, spec.verbose) {
  spec.code = this;
}

void JobCode::prepare() {
  scripts_.set_ranks_running(false);
  if (snapshot_ || !spec_.sync.enabled || !may_use_other_hosts(spec_)) return;
  const std::string folder = synced_folder(spec_);
  if (!spec_.sync.back.empty() && ::access(folder.c_str(), W_OK) != 0) {
    throw InputError(sformat("--sync-back cannot write to {}: {}", folder, errno_text()));
  }
  snapshot_.emplace(folder, spec_.sync.limit.value_or(kDefaultSyncLimit));
  refuse_absolute_paths(spec_, *snapshot_);
  const std::string job = time_and_token();
  // The launcher's name is left out, since a pod has a new one each time.
  offer_ = {.folder = folder,
            .subfolder = *path_in_synced_folder(spec_, job_directory(spec_), folder),
            .project = to_hex(sync::digest_of(folder).substr(0, 8)),
            .name = label_of(folder) + "-" + job,
            .version = snapshot_->version()};
  outputs_.emplace(folder, job, spec_.sync.back, announce_);
}

void JobCode::add_to(protocol::Setup& setup) const {
  setup.scripts = scripts_.scripts();
  setup.syncs = syncs();
}

std::string JobCode::edited_code() const {
  if (!snapshot_) return "";
  std::vector<std::string> named;
  for (const std::string& script : scripts_.scripts()) {
    if (auto path = path_in_synced_folder(spec_, script, job_directory(spec_))) {
      named.push_back(std::move(*path));
    }
  }
  return snapshot_->edited_code(named);
}

std::string JobCode::finish() {
  if (!outputs_) return "";
  const bool is_mixed = has_run_in_folder_ && has_run_in_copy_;
  if (const std::string edited = is_mixed ? edited_code() : ""; !edited.empty()) {
    announce_(sformat(
        "warning: {} was edited while the job ran, and only the ranks that ran in this folder "
        "itself could see that",
        edited));
  }
  const bool may_lose_hosts = spec_.elastic || spec_.restarts.limit > 0 || spec_.restarts.discovery;
  return outputs_->finish({may_lose_hosts, has_run_in_folder_});
}

}  // namespace hvdrun::launcher
