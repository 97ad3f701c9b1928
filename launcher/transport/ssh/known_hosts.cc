#include "launcher/transport/ssh/known_hosts.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <mutex>

#include "base/crypto.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/text.h"

namespace hvdrun::transport {
namespace {

std::string name_on_record(const SshSettings& settings, int port) {
  if (!settings.key_alias.empty()) return settings.key_alias;
  const std::string name = lower(settings.host_name);
  return port == 22 ? name : sformat("[{}]:{}", name, port);
}

KnownKeys keys_of(const std::string& name, SshSettings& settings) {
  KnownKeys keys;
  for (const auto& path : settings.known_hosts_files) {
    int number = 0;
    for (const auto& line : split_at(read_ssh_file(path), '\n')) {
      ++number;
      auto fields = split_copy(line, " \t\r");
      if (fields.size() < 3 || fields[0].starts_with('#')) continue;
      const std::string marker = fields[0].starts_with('@') ? fields[0] : "";
      if (!marker.empty()) fields.erase(fields.begin());
      ssh_knownhosts_entry* entry = nullptr;
      const int result =
          ssh_known_hosts_parse_line(name.c_str(), join(fields, " ").c_str(), &entry);
      ssh_knownhosts_entry_free(entry);
      if (result == SSH_AGAIN) continue;  // The line is about other hosts.

      const std::string place = sformat("{}:{}", path, number);
      // libssh ignores the '!' that excludes a host from a line.
      if (!marker.empty() || result != SSH_OK || contains(fields[0], "!")) {
        settings.require_program(sformat("{} at {}", marker.empty() ? "the line" : marker, place));
        continue;
      }
      if (keys.lines.empty()) keys.first_place = place;
      keys.lines += sformat("* {} {}\n", fields[1], fields[2]);
    }
  }
  return keys;
}

/// ssh_session_update_known_hosts() cannot hash the name, and would continue an unfinished line.
bool record(ssh_session session, const SshSettings& settings) {
  char* entry = nullptr;
  if (ssh_session_export_known_hosts_entry(session, &entry) != SSH_OK) return false;
  std::string line = entry;
  ssh_string_free_char(entry);
  std::string name = name_on_record(settings, settings.port);
  if (settings.hash_new_keys) {
    const std::string salt = crypto::random_bytes(20);
    name = sformat("|1|{}|{}", crypto::to_base64(salt),
                   crypto::to_base64(crypto::hmac_sha1(salt, name)));
  }
  line.replace(0, line.find(' '), name);

  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const std::string& path = settings.file_for_new_keys;
  ::mkdir(path.substr(0, path.rfind('/') + 1).c_str(), 0700);
  const Fd file(::open(path.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600));
  if (!file) return false;
  char last = '\n';
  const bool has_text = ::pread(file.get(), &last, 1, ::lseek(file.get(), 0, SEEK_END) - 1) == 1;
  return write_all(file.get(), has_text && last != '\n' ? "\n" + line : line);
}

std::string describe_key(ssh_session session) {
  ssh_key shown = nullptr;
  ssh_get_server_publickey(session, &shown);
  const SshKey key(shown, ssh_key_free);
  unsigned char* hash = nullptr;
  size_t size = 0;
  if (ssh_get_publickey_hash(shown, SSH_PUBLICKEY_HASH_SHA256, &hash, &size) != 0) return "";
  char* fingerprint = ssh_get_fingerprint_hash(SSH_PUBLICKEY_HASH_SHA256, hash, size);
  std::string text = sformat("{} {}", ssh_key_type_to_char(ssh_key_type(shown)), fingerprint);
  ssh_string_free_char(fingerprint);
  ssh_clean_pubkey_hash(&hash);
  return text;
}

}  // namespace

void find_known_keys(SshSettings& settings) {
  settings.known_keys = keys_of(name_on_record(settings, settings.port), settings);
  if (settings.port == 22 || !settings.key_alias.empty()) return;
  // A marker on the bare name counts even if the port has keys of its own.
  KnownKeys bare = keys_of(name_on_record(settings, 22), settings);
  bare.for_default_port = true;
  if (settings.known_keys.lines.empty()) settings.known_keys = std::move(bare);
}

std::optional<ConnectFailure> check_host_key(ssh_session session, const SshSettings& settings) {
  if (ssh_session_is_known_server(session) == SSH_KNOWN_HOSTS_OK) return std::nullopt;
  const KnownKeys& known = settings.known_keys;
  if (!known.lines.empty() && !known.for_default_port) {
    if (settings.policy != HostKeyPolicy::kAcceptAny) {
      return make_failure(Cause::kHostKeyChanged, " from the one in " + known.first_place);
    }
    log(LogLevel::kWarning, "{}: accepted a changed host key ({})", settings.host_name,
        describe_key(session));
    return std::nullopt;
  }
  if (settings.policy == HostKeyPolicy::kKnownOnly) return make_failure(Cause::kHostKeyUnknown);
  const std::string& path = settings.file_for_new_keys;
  std::string outcome;
  if (!path.empty() && path != "/dev/null") {
    outcome = record(session, settings) ? ", and added it to " + path
                                        : sformat(", but cannot write {}: {}", path, errno_text());
  }
  log(LogLevel::kWarning, "{}: accepted a new host key ({}){}", settings.host_name,
      describe_key(session), outcome);
  return std::nullopt;
}

}  // namespace hvdrun::transport
