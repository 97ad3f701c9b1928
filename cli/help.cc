#include "cli/help.h"

#include <utility>

#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "cli/flags.h"
#include "cli/values.h"

namespace hvdrun::cli {
namespace {

constexpr size_t kWidth = 80;
constexpr size_t kHelpColumn = 28;

constexpr std::pair<Group, std::string_view> kHeadings[] = {
    {Group::kHosts, "Hosts"},
    {Group::kRanks, "Ranks"},
    {Group::kElastic, "Elastic jobs"},
    {Group::kOutput, "Output"},
    {Group::kSsh, "Reaching the hosts"},
    {Group::kNetwork, "Network"},
    {Group::kController, "Gloo or MPI"},
    {Group::kRuntime, "Runtime"},
    {Group::kInformation, "Information"},
    {Group::kHorovodOnly, "Passed on to Horovod's own workers; no effect on hvdrun's runtime"},
    {Group::kNoEffect, "Accepted, with no effect"},
};

std::string entry(const Flag& flag) {
  const auto spellings = split(flag.spellings);
  std::string line = "  " + join({spellings.begin(), spellings.end()}, ", ");
  if (!flag.values.empty()) line += sformat(" {}", flag.values);

  std::string text;
  bool first = true;
  for (const std::string_view word : split(flag.help)) {
    const bool fits =
        first ? line.size() + 2 <= kHelpColumn : line.size() + 1 + word.size() <= kWidth;
    if (!fits) text += std::exchange(line, "") + '\n';
    line.resize(first || !fits ? kHelpColumn : line.size() + 1, ' ');
    line += word;
    first = false;
  }
  return text + line + '\n';
}

}  // namespace

std::string usage_text() {
  return R"(Usage: hvdrun [flags] program [arguments...]
       hvdrun check [flags] [program]
       hvdrun bench [flags]
       hvdrun status [--json] [--watch] [--all] [PID]

Starts a program once for each rank, on this machine or on many. `hvdrun check`
tries the hosts and reports on each, without starting a job. `hvdrun bench`
measures them and names a slow host or link. `hvdrun status` shows what the
ranks of a running job are waiting for.

Examples:
  hvdrun -np 4 python train.py                     4 ranks on this machine
  hvdrun -np 8 -H node1:4,node2:4 python train.py  4 on each of two hosts
  hvdrun -H 'gpu[01-16]' python train.py           one rank for every GPU
  hvdrun --mpi --hostfile hosts python train.py    through MPI
  hvdrun check --hostfile hosts                    are the hosts ready?
  hvdrun --dry-run -np 6 --hostfile hosts          where would each rank run?
)";
}

std::string help_text() {
  std::string text = usage_text();
  for (const auto& [group, heading] : kHeadings) {
    text += sformat("\n{}:\n", heading);
    for (const Flag& flag : all_flags()) {
      if (flag.group == group) text += entry(flag);
    }
  }
  return text + '\n' + closing_notes();
}

std::span<const std::pair<Group, std::string_view>> group_headings() { return kHeadings; }

std::string closing_notes() {
  return R"(A flag may be shortened to any unique prefix. Each on/off flag of the runtime
has an opposite, such as --no-autotune or --stall-check.

Exit status: that of the first rank to fail, or 128 + its signal; 2 for bad
usage or input; 255 for a host that was unreachable or lost.
)";
}

}  // namespace hvdrun::cli
