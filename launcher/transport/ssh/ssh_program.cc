#include "launcher/transport/ssh/ssh_program.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmath>

#include "base/error.h"
#include "base/format.h"
#include "base/paths.h"
#include "base/text.h"
#include "launcher/transport/carrier/child.h"
#include "launcher/transport/ssh/ssh_config.h"

namespace hvdrun::transport {
namespace {

// ssh keeps the first value of each setting. So what stands before the user's files is forced, and
// what stands after them is a default. Unlike -o, a file also governs the ssh of a jump host.
constexpr const char* kConfig = R"(
BatchMode yes
LogLevel INFO
RequestTTY no
RemoteCommand none
PermitLocalCommand no
ClearAllForwardings yes
ForwardX11 no
Include ~/.ssh/config
Include /etc/ssh/ssh_config
StrictHostKeyChecking accept-new
ConnectTimeout {}
)";

struct Symptom {
  const char* text;
  Cause cause;
};

// The more telling come first: a failure behind a jump host also ends in a closed connection.
constexpr Symptom kSymptoms[] = {
    {"has changed and you have requested strict checking", Cause::kHostKeyChanged},
    {"was revoked and you have requested strict checking", Cause::kHostKeyChanged},
    {"host key is known for", Cause::kHostKeyUnknown},
    {"Host key verification failed", Cause::kHostKeyUnknown},
    {"Permission denied (", Cause::kKeyRejected},
    {"Too many authentication failures", Cause::kKeyRejected},
    {"Could not resolve hostname", Cause::kUnknownName},
    {"Name or service not known", Cause::kUnknownName},
    {"failure in name resolution", Cause::kUnknownName},
    {"Connection refused", Cause::kRefused},
    {"No route to host", Cause::kUnreachable},
    {"Network is unreachable", Cause::kUnreachable},
    {"timed out", Cause::kTimeout},
    {"open failed", Cause::kOther},
    {"not found", Cause::kOther},
    {"Bad configuration option", Cause::kOther},
    {"_exchange_identification", Cause::kDropped},
    {"Connection reset by", Cause::kDropped},
    {"Connection closed by", Cause::kDropped},
};

}  // namespace

SshProgram::SshProgram(std::string path, const Options& options)
    : path_(std::move(path)),
      options_(options),
      config_(::memfd_create("ssh_config", MFD_CLOEXEC)) {
  const auto seconds = static_cast<int>(std::ceil(to_seconds(options.connect_timeout)));
  char self[32] = {};
  if (!config_ || !write_all(config_.get(), sformat(fmt::runtime(kConfig), seconds)) ||
      ::readlink("/proc/self", self, sizeof self - 1) < 0) {
    throw_errno("cannot prepare a configuration for ssh");
  }
  // ssh closes the descriptors that it inherits, and the file system may be read-only.
  config_path_ = sformat("/proc/{}/fd/{}", std::string(self), config_.get());
}

std::unique_ptr<Carrier> SshProgram::run(EventLoop& loop, const Destination& destination,
                                         const std::string& command) const {
  std::vector<std::string> argv = {path_, "-T", "-F", config_path_};
  const auto add = [&](const char* flag, const std::string& value) {
    if (!value.empty()) argv.insert(argv.end(), {flag, value});
  };
  const int port = destination.port != 0 ? destination.port : options_.ssh_port;
  add("-p", port != 0 ? std::to_string(port) : "");
  add("-l", destination.user);
  add("-i", options_.ssh_identity_file);
  for (const auto& option : options_.ssh_options) add("-o", option);
  argv.insert(argv.end(), {"--", destination.host, command});
  // On SIGTERM, ssh first sends what it has queued, which on a dead link takes many minutes.
  return run_carrier_program(loop, "ssh", argv, classify_ssh_exit, SIGKILL);
}

void check_ssh_options(const std::vector<std::string>& options) {
  for (const auto& option : options) SshConfig().add_option(option);
  std::vector<std::string> argv = {find_program("ssh"), "-G", "-F", "/dev/null"};
  if (options.empty() || argv[0].empty()) return;
  for (const auto& option : options) argv.insert(argv.end(), {"-o", option});
  argv.emplace_back("localhost");
  EventLoop loop;
  Child ssh(loop, argv);
  ssh.on_exit([&](int status) {
    if (status != 0) throw InputError("--ssh-option: ssh says: " + last_line(ssh.stderr_tail()));
    loop.stop();
  });
  loop.run();
}

std::optional<Failure> classify_ssh_exit(int status, const std::string& errors) {
  if (status != 255) return std::nullopt;
  const auto failure = [](Cause cause, std::string_view line) {
    if (line.starts_with("ssh: ")) line.remove_prefix(5);
    return make_failure(cause, " (ssh: " + last_line(line) + ")");
  };
  // A login banner comes earlier, and may say anything.
  constexpr ptrdiff_t kLinesOfVerdict = 4;
  auto lines = split_copy(errors, "\r\n");
  lines.erase(lines.begin(), lines.end() - std::min(kLinesOfVerdict, std::ssize(lines)));
  for (const auto& [text, cause] : kSymptoms) {
    for (const auto& line : lines) {
      if (contains(line, text)) return failure(cause, line);
    }
  }
  return failure(Cause::kOther, lines.empty() ? "exit code 255" : lines.back());
}

}  // namespace hvdrun::transport
