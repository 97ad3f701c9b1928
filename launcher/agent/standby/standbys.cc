#include "launcher/agent/standby/standbys.h"

#include <sys/stat.h>

#include <utility>

#include "base/error.h"
#include "base/format.h"

namespace hvdrun::agent {
namespace {

constexpr auto kPollInterval = std::chrono::milliseconds(500);
// Python runs the hook as it starts, which takes this long only on a slow file server.
constexpr auto kTimeToReachHook = std::chrono::seconds(15);

constexpr char kNotPython[] =
    "the command must be Python or a Python script, with no wrapper such as a shell around it, "
    "and without -E, -I, -S or HVDRUN_PYTHON_HOOK=0";

}  // namespace

Standbys::Standbys(EventLoop& loop, ProcessTable& processes, std::string folder, Send send)
    : processes_(processes), folder_(std::move(folder)), send_(std::move(send)), timer_(loop) {}

void Standbys::start_rank(const protocol::Spawn& request, SpawnOptions options) {
  const int rank = request.id.index;
  std::unique_ptr<Standby> earlier = std::move(waiting_[rank]);
  std::string why_none = earlier && !earlier->can_start() ? kNotPython : "";
  if (request.standby) {
    try {
      ::mkdir(folder_.c_str(), 0700);
      next_[rank] = std::make_unique<Standby>(processes_, sformat("{}/{}", folder_, ++count_),
                                              options, request.takes_input);
      next_[rank]->ask_for_record(options);
    } catch (const Error& error) {
      why_none = error.what();
    }
    ranks_started_ = Clock::now();
    timer_.after(kPollInterval, [this] { start_due_standbys(); });
  }

  if (auto child = earlier ? earlier->become(options, request.takes_input) : std::nullopt) {
    processes_.adopt(request, options, std::move(*child));
    used_.push_back(std::move(earlier));
  } else {
    earlier.reset();
    processes_.start(request, options);
  }
  if (rank == 0 && !why_none.empty()) explain_absence(why_none);
}

void Standbys::start_due_standbys() {
  waiting_.clear();  // This attempt has no such ranks here.
  for (const auto& [rank, standby] : next_) {
    if (standby->started()) continue;
    if (!standby->can_start()) {
      if (rank == 0 && Clock::now() - ranks_started_ > kTimeToReachHook)
        explain_absence(kNotPython);
      timer_.after(kPollInterval, [this] { start_due_standbys(); });
      continue;
    }
    try {
      standby->start();
    } catch (const Error& error) {
      if (rank == 0) explain_absence(error.what());
    }
  }
}

/// Every rank has the same command, so the message is sent once, as output of rank 0.
void Standbys::explain_absence(const std::string& reason) {
  if (std::exchange(explained_, true)) return;
  send_(protocol::Output{protocol::ProcessId::rank(0), protocol::Stream::kStderr,
                         sformat("hvdrun: --standby has no effect: {}\n", reason)});
}

void Standbys::end_attempt() {
  timer_.cancel();
  used_.clear();
  if (!next_.empty()) waiting_ = std::exchange(next_, {});
}

void Standbys::dismiss() {
  timer_.cancel();
  next_.clear();
  waiting_.clear();
}

}  // namespace hvdrun::agent
