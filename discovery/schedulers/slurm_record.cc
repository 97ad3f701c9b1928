#include "discovery/schedulers/slurm_record.h"

#include <algorithm>
#include <cstdio>
#include <memory>

#include "base/error.h"
#include "base/fd.h"
#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "discovery/hostfile/host_list.h"

namespace hvdrun::discovery {
namespace {

/// The value of the word NAME=value in the line, or an empty string.
std::string_view field(std::string_view line, const std::string& name) {
  for (const std::string_view word : split(line)) {
    if (word.starts_with(name + "=")) return word.substr(name.size() + 1);
  }
  return {};
}

/// 0 for anything but a positive number, and at most kMaxSlots.
int64_t count_in(std::string_view text) {
  return std::clamp<int64_t>(parse_integer(text).value_or(0), 0, kMaxSlots);
}

bool is_gpu(std::string_view resource) { return resource == "gpu" || resource.starts_with("gpu:"); }

/// "gpu:a100:2(IDX:0,3),gpu:t4:1(IDX:1),nic:1(IDX:0)" has 3 GPUs, and so has "gpu(CNT:3)".
int count_gpus(std::string_view resources) {
  int64_t total = 0;
  for (std::string_view entry : split(resources, ")")) {
    if (entry.starts_with(',')) entry.remove_prefix(1);
    const std::string_view name = entry.substr(0, entry.find('('));
    if (!is_gpu(name)) continue;
    const std::string_view counted = contains(entry, "(CNT:") ? entry : name;
    total += count_in(counted.substr(counted.rfind(':') + 1));
  }
  return static_cast<int>(std::min<int64_t>(total, kMaxSlots));
}

void read_node_line(SlurmRecord& record, std::string_view line) {
  const int gpus = count_gpus(field(line, "GRES"));
  if (gpus == 0) return;
  for (const Host& host : parse_host_list(field(line, "Nodes"), "scontrol").hosts) {
    record.gpus[host.name] = gpus;
  }
}

/// From boards, sockets, cores and threads, as in "0:0:*:1". Zero and star both mean any number.
int implied_tasks(std::string_view counts) {
  int64_t product = 0;
  for (const std::string_view text : split(counts, ":")) {
    const int64_t count = count_in(text);
    if (count > 0) product = std::clamp<int64_t>(product * count, count, kMaxSlots);
  }
  return static_cast<int>(product);
}

/// Entries start with "gres:" up to Slurm 23.02, and with "gres/" after it.
void read_request_per_node(SlurmRecord& record, std::string_view request) {
  for (std::string_view entry : split(request, ",")) {
    if (!entry.starts_with("gres:") && !entry.starts_with("gres/")) continue;
    entry.remove_prefix(std::string_view("gres:").size());
    if (is_gpu(entry) || entry.starts_with("gpu=")) {
      record.asks_by_node = true;
    } else {
      record.other_gres.emplace_back(entry);
    }
  }
}

}  // namespace

std::map<std::string, SlurmRecord> parse_slurm_records(std::string_view text) {
  std::map<std::string, SlurmRecord> records;
  SlurmRecord* record = nullptr;
  // Lines are identified by their first field, since names, comments and paths may hold any words.
  for (const std::string_view untrimmed : split(text, "\n")) {
    const std::string_view line = trim(untrimmed);
    if (untrimmed.starts_with("JobId=")) record = &records[std::string(field(line, "JobId"))];
    if (!record) continue;
    if (line.starts_with("Nodes=")) {
      read_node_line(*record, line);
    } else if (line.starts_with("TresPerNode=")) {
      read_request_per_node(*record, field(line, "TresPerNode"));
    } else if (line.starts_with("NumNodes=")) {
      record->implied_tasks_per_node = implied_tasks(field(line, "ReqB:S:C:T"));
    } else if (line.starts_with("JobState=")) {
      record->state = field(line, "JobState");
      record->timed_out = field(line, "Reason") == "TimeLimit";
    } else if (line.starts_with("Requeue=")) {
      record->restarts = static_cast<int>(parse_integer(field(line, "Restarts")).value_or(0));
    } else if (line.starts_with("Preempt")) {
      const std::string_view time = field(line, "PreemptTime");
      record->preempted = !time.empty() && time != "None";
    }
  }
  return records;
}

SlurmRecord query_slurm_record(const std::string& job_id) {
  // This also keeps the id from meaning anything to the shell.
  if (!is_digits(job_id)) throw Error(sformat("{} is not a Slurm job id", in_quotes(job_id)));
  const std::string command = "scontrol --details show job " + job_id;
  const std::unique_ptr<FILE, int (*)(FILE*)> pipe(
      // NOLINTNEXTLINE(bugprone-command-processor): only digits vary in the command.
      ::popen(("exec 2>&1 </dev/null; " + command).c_str(), "re"), ::pclose);
  if (!pipe) throw_errno("cannot run scontrol");
  const std::string text = read_file(sformat("/dev/fd/{}", ::fileno(pipe.get()))).value_or("");
  auto records = parse_slurm_records(text);
  if (!records.contains(job_id)) throw Error(sformat("`{}` said: {}", command, last_line(text)));
  return std::move(records[job_id]);
}

}  // namespace hvdrun::discovery
