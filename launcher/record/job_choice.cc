#include "launcher/record/job_choice.h"

#include <algorithm>

#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"

namespace hvdrun::record {
namespace {

constexpr size_t kShortestPrefix = 4;

using Matches = std::vector<const FoundJob*>;

template <typename Test>
Matches matching(const JobList& list, Test test) {
  Matches matches;
  for (const FoundJob& job : list.jobs) {
    if (test(job.record)) matches.push_back(&job);
  }
  return matches;
}

[[noreturn]] void throw_ambiguous(const std::string& what, const Matches& matches) {
  std::vector<std::string> labels;
  labels.reserve(matches.size());
  for (const FoundJob* job : matches) labels.push_back(job_label(job->record));
  throw InputError(sformat("{}: {}\n  Give the id of one. `hvdrun status --recent` describes them.",
                           what, short_list(labels, 8)));
}

std::optional<FoundJob> running_or_latest(const Matches& matches, const std::string& of_name) {
  Matches running = matches;
  std::erase_if(running, [](const FoundJob* job) { return job->state != JobState::kRunning; });
  if (running.size() > 1) {
    throw_ambiguous(sformat("{} jobs{} are running", running.size(), of_name), running);
  }
  if (matches.empty()) return std::nullopt;
  return *(running.empty() ? matches : running).front();
}

}  // namespace

JobList list_jobs(const RecordRoots& roots) {
  JobList list;
  for (const std::string& root : {roots.usual, roots.fallback}) {
    for (const JobFolder& folder : JobFolder::list(root)) {
      try {
        if (auto job = folder.read()) {
          list.jobs.push_back(std::move(*job));
        } else {
          list.unreadable[folder.id()] = sformat("{} holds no whole record", folder.path());
        }
      } catch (const NewerFormat& error) {
        list.unreadable[folder.id()] = error.what();
      }
    }
  }
  std::ranges::sort(list.jobs, std::greater(),
                    [](const FoundJob& job) { return job.record.launched; });
  return list;
}

std::optional<FoundJob> choose_job(const JobList& list, const std::optional<std::string>& word) {
  if (!word) return running_or_latest(matching(list, [](const JobRecord&) { return true; }), "");
  if (const auto pid = as_process_id(word)) {
    const auto has_pid = [&](const JobRecord& record) {
      return record.launcher.pid == *pid && record.launcher.is_local();
    };
    return running_or_latest(matching(list, has_pid), "");
  }
  Matches matches = matching(list, [&](const JobRecord& record) { return record.id == *word; });
  if (matches.empty()) {
    matches = matching(list, [&](const JobRecord& record) { return record.name == *word; });
  }
  if (!matches.empty() || word->size() < kShortestPrefix) {
    return running_or_latest(matches, " named " + *word);
  }
  for (const auto& [id, reason] : list.unreadable) {
    if (id.starts_with(*word)) throw Error(reason);
  }
  matches = matching(list, [&](const JobRecord& record) { return record.id.starts_with(*word); });
  if (matches.size() > 1) throw_ambiguous("several ids start with " + *word, matches);
  return running_or_latest(matches, "");
}

FoundJob require_job(const JobList& list, const std::optional<std::string>& word) {
  if (auto job = choose_job(list, word)) return std::move(*job);
  if (list.jobs.empty() && !list.unreadable.empty()) throw Error(list.unreadable.begin()->second);
  if (list.jobs.empty()) {
    throw Error(
        sformat("there is no record of {}\n  Run this where you ran hvdrun, as the same "
                "user.",
                word ? "a job " + in_quotes(*word) : "any job"));
  }
  std::vector<std::string> names;
  for (const FoundJob& job : list.jobs) {
    if (!job.record.name.empty()) names.push_back(job.record.name);
  }
  const auto meant = closest(*word, names);
  throw Error(sformat(
      "there is no record of a job {}\n  {}", in_quotes(*word),
      meant ? sformat("Did you mean {}?", *meant) : "`hvdrun status --recent` lists your jobs."));
}

std::optional<int> as_process_id(const std::optional<std::string>& word) {
  if (!word || !is_digits(*word) || word->size() > 9) return std::nullopt;
  return static_cast<int>(parse_integer(*word).value_or(0));
}

std::string job_label(const JobRecord& record) {
  return record.name.empty() ? record.id : sformat("{} ({})", record.id, record.name);
}

}  // namespace hvdrun::record
