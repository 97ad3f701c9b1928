#include "launcher/transport/ssh/settings_lookup.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "base/thread.h"
#include "launcher/transport/carrier/child.h"
#include "launcher/transport/ssh/config_files.h"
#include "launcher/transport/ssh/known_hosts.h"
#include "launcher/transport/ssh/libssh_session.h"

namespace hvdrun::transport {
namespace {

/// Goes straight to ssh where libssh's login would probably be rejected first. OpenSSH 9.8 and
/// later count each rejection against the caller's address, and block it after a few.
void avoid_rejected_login(SshSettings& settings) {
  if (!settings.wants_program.empty()) return;
  const auto exists = [](const std::string& path) { return ::access(path.c_str(), F_OK) == 0; };
  bool has_key = settings.use_agent && std::getenv("SSH_AUTH_SOCK") != nullptr;
  for (const auto* keys : {&settings.chosen_keys, &settings.default_keys}) {
    for (const std::string& path : *keys) {
      has_key |= exists(path);
      if (exists(path + "-cert.pub")) settings.wants_program = "a certificate";
    }
  }
  if (!has_key) settings.wants_program = "a login without a key";
}

void check_against_libssh(SshSettings& settings) {
  // Before 0.10, libssh reads known keys with strtok(), which our threads would share.
  if (ssh_version(SSH_VERSION_INT(0, 10, 0)) == nullptr) {
    return settings.require_program("libssh 0.9");
  }
  find_known_keys(settings);
  if (const auto keyword = unsupported_by_libssh(settings)) settings.require_program(*keyword);
}

}  // namespace

SettingsLookup::SettingsLookup(EventLoop& loop, SettingsSource& source, Destination destination,
                               std::function<void(SshSettings)> found,
                               std::function<void(ConnectFailure)> failed)
    : source_(source), destination_(std::move(destination)), query_(source.query) {
  const auto body = [this, &loop, found = std::move(found), failed = std::move(failed)] {
    EventLoop::Callback report;
    try {
      report = [found, settings = source_.program ? ask_program() : read_files()] {
        found(settings);
      };
    } catch (const std::exception& error) {
      report = [failed, failure = ConnectFailure{.message = error.what()}] { failed(failure); };
    }
    loop.post([report, alive = std::weak_ptr(alive_)] {
      if (!alive.expired()) report();
    });
  };
  try {
    thread_ = start_thread("hvdrun-ssh-G", body);
  } catch (const std::system_error& error) {
    throw_errno("cannot start a thread", error.code().value());
  }
}

SettingsLookup::~SettingsLookup() {
  own_loop_.post([] { throw Error("cancelled"); });
  cancelled_.request_stop();
  thread_.join();
}

SshSettings SettingsLookup::read_files() {
  const HostConfig config = read_config_files(destination_, source_.options);
  auto settings = make_ssh_settings(destination_, source_.options, config, built_in_defaults());
  check_against_libssh(settings);
  return settings;
}

SshSettings SettingsLookup::ask_program() {
  const SshProgram& program = *source_.program;
  HostConfig config = host_config();
  HostConfig defaults = config.empty() ? HostConfig() : program_defaults();
  if (config.empty() || defaults.empty()) {
    // This ssh lacks -G, or rejects the files, as it does with macOS options or a wrong owner.
    SshSettings settings = read_files();
    if (source_.options.ssh_client == SshClient::kProgram) {
      settings.require_program("--ssh-client program");
    }
    return settings;
  }

  config.erase("canonicalizehostname");  // The name that ssh printed is the canonical one.
  defaults.erase("canonicalizehostname");
  SshSettings settings = make_ssh_settings(destination_, source_.options, config, defaults);
  if (source_.options.ssh_client == SshClient::kProgram) {
    settings.require_program("--ssh-client program");
  } else {
    check_against_libssh(settings);
    avoid_rejected_login(settings);
  }

  // ssh prints "ask" both for that setting, which refuses a new key, and for no setting, which
  // accepts it. Telling them apart takes a second run, which a host with a known key is spared.
  const bool may_meet_new_key = settings.known_keys.lines.empty() ||
                                settings.known_keys.for_default_port ||
                                !settings.wants_program.empty();
  if (may_meet_new_key && config["stricthostkeychecking"] == SshProgram::Words{"ask"} &&
      leaves_checking_unset()) {
    settings.policy = HostKeyPolicy::kAcceptNew;
  }

  // Files can mean something else when they are included, so check that they still say the same.
  if (config.contains("proxyjump")) {
    HostConfig included = run_query(program.query(destination_, program.jump_config()));
    for (const char* keyword :
         {"canonicalizehostname", "connecttimeout", "loglevel", "stricthostkeychecking"}) {
      config.erase(keyword);
      included.erase(keyword);
    }
    settings.uses_jump_config = included == config;
  }
  return settings;
}

HostConfig SettingsLookup::host_config() {
  const SshProgram& program = *source_.program;
  if (program.is_script()) return run_query(program.query(destination_));
  if (query_->claim()) {
    std::string log;
    HostConfig config = run_query(program.verbose_query(destination_), &log);
    query_->publish(destination_, source_.options, config, log);
    return config;
  }
  program_defaults();  // Fetch the defaults during the wait, since they are needed next.
  auto shared = query_->answer_for(destination_, cancelled_.get_token());
  return shared ? std::move(*shared) : run_query(program.query(destination_));
}

HostConfig SettingsLookup::program_defaults() {
  const std::lock_guard lock(source_.mutex);
  if (source_.defaults.empty()) source_.defaults = run_query(source_.program->defaults_query());
  return source_.defaults;
}

bool SettingsLookup::leaves_checking_unset() {
  const SshProgram& program = *source_.program;
  const auto allows = [](const HostConfig& config) {
    return host_key_policy(config) != HostKeyPolicy::kKnownOnly;
  };
  // Under -F, ssh looks for the system file's relative Includes in the wrong folder.
  const HostConfig files = read_config_files(destination_, source_.options);
  if (!allows(files)) return false;
  // ssh also rejects a system file with the wrong owner, as root's files have in a user namespace.
  // Our own parse is then enough, unless it had to skip a Match block.
  const HostConfig included = run_query(program.query(destination_, program.accept_new_config()));
  return included.empty() ? !files.contains("match") : allows(included);
}

/// Returns an empty map if ssh fails. `log` gets its stderr.
HostConfig SettingsLookup::run_query(const SshProgram::Words& argv, std::string* log) {
  Child ssh(own_loop_, argv);
  if (log) ssh.on_stderr([log](std::string_view bytes) { *log += bytes; });
  ::shutdown(ssh.stream(), SHUT_WR);
  std::string output;
  FdWatcher watcher(own_loop_, ssh.stream());
  watcher.on_readable([&] {
    char block[8192];
    const ssize_t got = ::read(ssh.stream(), block, sizeof block);
    if (got > 0) output.append(block, got);
    if (got > 0 || (got < 0 && errno == EAGAIN)) return;
    watcher.on_readable(nullptr);
    ssh.on_exit([&](int status) {
      if (status != 0) output.clear();
      own_loop_.stop();
    });
  });
  try {
    own_loop_.run();
  } catch (const Error&) {
    ssh.terminate(SIGKILL);  // It may be waiting for a `Match exec` or a name server.
    throw;
  }
  static_cast<void>(ssh.stderr_tail());  // This reads what is left in the pipe.
  HostConfig config = parse_host_config(output);
  return config.contains("hostname") ? config : HostConfig();
}

}  // namespace hvdrun::transport
