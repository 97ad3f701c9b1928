#include "launcher/agent/standby/standby.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace hvdrun::agent {
namespace {

constexpr char kRecordVariable[] = "HVDRUN_IMPORT_RECORD";
constexpr char kStandbyVariable[] = "HVDRUN_STANDBY";
constexpr char kUnsetVariable[] = "HVDRUN_STANDBY_UNSET";

/// The variables that may differ between a standby and the rank that it becomes. A standby runs
/// without them, so it cannot reach a rendezvous, and it skips any import that reads one of them.
constexpr std::string_view kPerAttempt =
    "HOROVOD_GLOO_RENDEZVOUS_PORT HVDRUN_IMPORT_RECORD HVDRUN_RESTART_COUNT "
    "JAX_COORDINATOR_ADDRESS MASTER_ADDR MASTER_PORT TORCHELASTIC_ERROR_FILE "
    "TORCHELASTIC_RESTART_COUNT";

/// Moves the variables of one attempt out of `environment`.
protocol::Environment take_per_attempt(protocol::Environment& environment) {
  protocol::Environment taken;
  for (const std::string& name : split_copy(kPerAttempt, " ")) {
    taken.insert(environment.extract(name));
  }
  return taken;
}

}  // namespace

Standby::Standby(ProcessTable& processes, std::string path, SpawnOptions rank, bool takes_input)
    : processes_(processes),
      path_(std::move(path)),
      rank_(std::move(rank)),
      takes_input_(takes_input) {
  take_per_attempt(rank_.environment);
  std::string words;
  for (const std::string& word : rank_.command) words += word + '\0';
  const std::string name = path_ + ".command";
  const Fd file(::open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file || !write_all(file.get(), words)) throw_errno("cannot write " + name);
}

Standby::~Standby() {
  if (child_) processes_.discard(child_->pid);
  for (const char* suffix : {"", ".command", ".turn"}) ::unlink((path_ + suffix).c_str());
}

void Standby::ask_for_record(SpawnOptions& rank) const {
  rank.environment[kRecordVariable] = path_;
}

bool Standby::can_start() const { return ::access(path_.c_str(), F_OK) == 0; }

void Standby::start() {
  started_ = true;
  const std::string name = path_ + ".turn";
  if (::mkfifo(name.c_str(), 0600) != 0) throw_errno("cannot create " + name);
  // With O_RDWR, the pipe keeps its message until the standby is ready to read it.
  turn_.reset(::open(name.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
  if (!turn_) throw_errno("cannot open " + name);
  SpawnOptions options = rank_;
  options.environment[kStandbyVariable] = path_;
  options.environment[kUnsetVariable] = kPerAttempt;
  child_ = spawn_piped(std::move(options), takes_input_);
  processes_.set_aside(child_->pid);
}

std::optional<PipedChild> Standby::become(const SpawnOptions& rank, bool takes_input) {
  protocol::Environment lasting = rank.environment;
  const protocol::Environment fresh = take_per_attempt(lasting);
  const bool fits = lasting == rank_.environment && rank.command == rank_.command &&
                    rank.directory == rank_.directory && rank.cpus == rank_.cpus &&
                    takes_input == takes_input_;
  if (!child_ || !fits) return std::nullopt;

  std::string message;
  for (const auto& [name, value] : fresh) message.append(name).append("=").append(value) += '\0';
  if (::write(turn_.get(), message.data(), message.size()) != std::ssize(message) ||
      !processes_.take_back(child_->pid)) {
    return std::nullopt;
  }
  return std::exchange(child_, std::nullopt);
}

}  // namespace hvdrun::agent
