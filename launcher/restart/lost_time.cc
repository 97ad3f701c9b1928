#include "launcher/restart/lost_time.h"

#include <algorithm>
#include <functional>
#include <map>

#include "base/format.h"
#include "base/text.h"

namespace hvdrun::launcher {
namespace {

constexpr size_t kCausesShown = 5;

constexpr std::pair<const char*, Duration Downtime::*> kSteps[] = {
    {"noticing", &Downtime::noticing},
    {"stopping", &Downtime::stopping},
    {"pausing", &Downtime::pausing},
    {"waiting for hosts", &Downtime::waiting_for_hosts},
    {"health checks", &Downtime::checking_health},
    {"starting", &Downtime::starting}};

struct Cause {
  std::string text;
  int count = 0;
  Duration time{};
};

std::string in_seconds(Duration time) {
  const double seconds = to_seconds(time);
  if (seconds < 0.9995) return sformat("{:.0f} ms", 1000 * seconds);
  return seconds < 100 ? sformat("{:.1f} s", seconds) : sformat("{:.0f} s", seconds);
}

std::vector<Cause> costliest_causes(const std::vector<Downtime>& downtimes) {
  std::map<std::string, Cause> by_text;
  for (const Downtime& downtime : downtimes) {
    Cause& cause = by_text[downtime.cause];
    cause.text = downtime.cause.empty() ? "the hosts on offer changed" : downtime.cause;
    ++cause.count;
    cause.time += downtime.total();
  }
  std::vector<Cause> causes;
  causes.reserve(by_text.size());
  for (const auto& [text, cause] : by_text) causes.push_back(cause);
  std::ranges::stable_sort(causes, std::greater(), &Cause::time);
  if (causes.size() <= kCausesShown) return causes;
  Cause rest{"other causes"};
  for (; causes.size() >= kCausesShown; causes.pop_back()) {
    rest.count += causes.back().count;
    rest.time += causes.back().time;
  }
  causes.push_back(rest);
  return causes;
}

}  // namespace

std::string describe_lost_time(const std::vector<Downtime>& downtimes, Duration whole_job) {
  const size_t resizes = std::ranges::count(downtimes, "", &Downtime::cause);
  std::vector<std::string> counts;
  if (resizes < downtimes.size()) counts.push_back(count_of(downtimes.size() - resizes, "restart"));
  if (resizes > 0) counts.push_back(count_of(resizes, "change") + " of size");

  Duration total{};
  std::vector<std::string> steps;
  for (const auto& [name, field] : kSteps) {
    Duration time{};
    for (const Downtime& downtime : downtimes) time += downtime.*field;
    total += time;
    if (time >= std::chrono::milliseconds(1)) steps.push_back(name + (" " + in_seconds(time)));
  }

  std::string text = sformat("lost at least {} of the job's {} to {}", in_seconds(total),
                             in_seconds(whole_job), join(counts, " and "));
  for (const auto& [cause, count, time] : costliest_causes(downtimes)) {
    text += sformat("\n  {}{}: {}", in_seconds(time), count > 1 ? sformat(", {} times", count) : "",
                    cause);
  }
  if (!steps.empty()) text += sformat("\n  By step: {}.", join(steps, ", "));
  return text +
         "\n  Not counted, since hvdrun cannot see them: the program's start-up, and the work "
         "since its last checkpoint.";
}

}  // namespace hvdrun::launcher
