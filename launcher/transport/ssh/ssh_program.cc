#include "launcher/transport/ssh/ssh_program.h"

#include <pwd.h>
#include <unistd.h>

#include <cmath>
#include <fstream>

#include "base/error.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "launcher/protocol/account.h"
#include "launcher/transport/carrier/child.h"

namespace hvdrun::transport {
namespace {

// ssh keeps the first value of each setting, so these override the user's files.
constexpr const char* kForced[] = {"BatchMode=yes",           "RequestTTY=no",
                                   "RemoteCommand=none",      "PermitLocalCommand=no",
                                   "ClearAllForwardings=yes", "ForwardX11=no"};

// ssh reads its files a second time for `Match final` and CanonicalizeHostname, and a default must
// not hide what the user sets then. This file asks for that second reading, and so suits only -G.
constexpr const char* kAcceptNewConfig = R"(
Include "{}/.ssh/config" /etc/ssh/ssh_config
Match final all
  StrictHostKeyChecking accept-new
)";

// A second reading could send a jump host through itself, so this file asks ssh for the setting.
constexpr const char* kJumpConfig = R"(
BatchMode yes
LogLevel INFO
PermitLocalCommand no
Include "{}/.ssh/config" /etc/ssh/ssh_config
ConnectTimeout {}
Match exec "ssh -G -T -F {} -- %n | grep -qx stricthostkeychecking.accept-new"
  StrictHostKeyChecking accept-new
)";

int whole_seconds(Duration duration) { return static_cast<int>(std::ceil(to_seconds(duration))); }

bool starts_with_shebang(const std::string& path) {
  std::ifstream file(path);
  return file.get() == '#' && file.get() == '!';
}

struct Symptom {
  const char* text;
  Cause cause;
};

// Specific symptoms come first: a failure behind a jump host also ends in a closed connection.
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

/// Works out from ssh's exit status and stderr why it did not log in. Returns nothing if it did.
std::optional<ConnectFailure> classify_ssh_exit(int status, const std::string& errors) {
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

/// Passes on what ssh says about the host keys that it accepts, those of jump hosts included.
void announce_keys(const std::string& host, HostKeyPolicy policy, std::string_view errors) {
  for (std::string_view line : split(errors, "\r\n")) {
    if (line.starts_with("Warning: ")) line.remove_prefix(9);
    if (line.starts_with("Permanently added ") || line.starts_with("Failed to add the host ")) {
      log(LogLevel::kWarning, "{}: accepted a new host key (ssh: {})", host, last_line(line));
    } else if (policy == HostKeyPolicy::kAcceptAny &&
               contains(line, "IDENTIFICATION HAS CHANGED")) {
      log(LogLevel::kWarning, "{}: accepted a changed host key", host);
    }
  }
}

}  // namespace

SshProgram::SshProgram(std::string path, const Options& options, std::string command)
    : path_(std::move(path)),
      is_script_(starts_with_shebang(path_)),
      options_(options),
      command_(std::move(command)),
      accept_new_config_(sformat(fmt::runtime(kAcceptNewConfig), local_account().home)),
      jump_config_(sformat(fmt::runtime(kJumpConfig), local_account().home,
                           whole_seconds(options.connect_timeout), accept_new_config_.path())) {}

SshProgram::Words SshProgram::command_line(const Destination& destination,
                                           const Words& flags) const {
  // At a lower level, ssh would not say why it failed or which key it accepted.
  Words argv = {path_, "-T", "-o", "LogLevel=INFO"};
  const auto add = [&](const char* flag, const std::string& value) {
    if (!value.empty()) argv.insert(argv.end(), {flag, value});
  };
  const int port = destination.port != 0 ? destination.port : options_.ssh_port;
  add("-p", port != 0 ? std::to_string(port) : "");
  add("-l", destination.user);
  for (const auto& option : options_.ssh_options) add("-o", option);
  for (const char* option : kForced) add("-o", option);
  argv.insert(argv.end(), flags.begin(), flags.end());
  argv.insert(argv.end(), {"--", destination.host, command_});
  return argv;
}

SshProgram::Words SshProgram::query(const Destination& destination, const std::string& file) const {
  return command_line(destination, file.empty() ? Words{"-G"} : Words{"-G", "-F", file});
}

SshProgram::Words SshProgram::verbose_query(const Destination& destination) const {
  return command_line(destination, {"-G", "-v"});
}

SshProgram::Words SshProgram::defaults_query() const {
  return {path_, "-G", "-T", "-F", "/dev/null", "localhost"};
}

std::unique_ptr<Carrier> SshProgram::run(EventLoop& loop, const Destination& destination,
                                         const SshSettings& settings) const {
  Words flags = {sformat("-oConnectTimeout={}", whole_seconds(settings.timeout))};
  if (!options_.ssh_identity_file.empty()) {
    flags.insert(flags.end(), {"-i", options_.ssh_identity_file});
  }
  if (settings.uses_jump_config) flags.insert(flags.end(), {"-F", jump_config()});
  if (settings.policy == HostKeyPolicy::kAcceptNew) {
    flags.emplace_back("-oStrictHostKeyChecking=accept-new");
  } else if (settings.policy == HostKeyPolicy::kKnownOnly && settings.uses_jump_config) {
    flags.emplace_back("-oStrictHostKeyChecking=yes");
  }
  // On SIGTERM, ssh first sends what it has queued, which on a dead link takes many minutes.
  return run_carrier_program(loop, "ssh", command_line(destination, flags), classify_ssh_exit,
                             SIGKILL,
                             std::bind_front(announce_keys, destination.host, settings.policy));
}

std::string find_ssh_program() {
  // ssh refuses to run under an id without a password entry, as containers often have.
  return ::getpwuid(::getuid()) ? find_program("ssh") : "";
}

void check_ssh_options(const std::vector<std::string>& options) {
  for (const auto& option : options) {
    if (split(option, " \t=").size() < 2 || contains(option, "\n") || option.starts_with('#')) {
      throw InputError(sformat("--ssh-option '{}' is not of the form Key=value", option));
    }
  }
  if (options.empty()) return;
  std::vector<std::string> argv = {find_ssh_program(), "-G", "-F", "/dev/null"};
  if (argv[0].empty()) return;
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

}  // namespace hvdrun::transport
