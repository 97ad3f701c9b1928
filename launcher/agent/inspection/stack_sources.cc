#include "launcher/agent/inspection/stack_sources.h"

#include "base/error.h"

namespace hvdrun::agent {
namespace {

// py-spy does not pause the process, so it may read frames that are just changing.
constexpr int kMostPySpyRuns = 3;

}  // namespace

StackSources::StackSources(EventLoop& loop, std::string socket_folder,
                           const ProcessFigures& process, EventLoop::Callback changed)
    : loop_(loop),
      socket_folder_(std::move(socket_folder)),
      pid_(process.pid),
      stopped_(process.is_stopped()),
      changed_(std::move(changed)) {}

bool StackSources::ask_hook(bool thorough) {
  hook_ = HookCall::start(loop_, socket_folder_, pid_, thorough, changed_);
  return hook_ != nullptr;
}

void StackSources::read_without_hook() {
  if (awaits_other_source() || signal_dump_ || !threads().empty()) return;
  if (py_spy_) why_no_stack_ = py_spy_->why_no_stack();
  if (py_spy_runs_ == 0 ||
      (py_spy_ && py_spy_->worth_retrying() && py_spy_runs_ < kMostPySpyRuns)) {
    start_py_spy();
    if (py_spy_) return;
  }
  if (hook_ && !stopped_) signal_dump_ = SignalDump::start(loop_, socket_folder_, pid_, changed_);
}

void StackSources::keep_to_hook() {
  py_spy_.reset();
  signal_dump_.reset();
}

void StackSources::start_py_spy() {
  ++py_spy_runs_;
  py_spy_.reset();
  try {
    py_spy_ = std::make_unique<PySpy>(loop_, pid_, changed_);
  } catch (const Error& error) {
    why_no_stack_ = std::string("py-spy could not be started: ") + error.what();
  }
}

bool StackSources::awaits_other_source() const {
  return (py_spy_ && !py_spy_->ended()) || (signal_dump_ && !signal_dump_->ended());
}

std::vector<protocol::ThreadStack> StackSources::threads() const {
  if (hook_answered()) return hook_->stacks()->threads;
  if (signal_dump_) return signal_dump_->threads();
  if (py_spy_) return py_spy_->threads();
  return {};
}

}  // namespace hvdrun::agent
