#include "launcher/transport/ssh/known_hosts.h"

#include <fcntl.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "base/error.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/text.h"

namespace hvdrun::transport {
namespace {

constexpr std::string_view kHashPrefix = "|1|";
using Digest = std::array<unsigned char, SHA_DIGEST_LENGTH>;
constexpr size_t kDigestInBase64 = 28;

std::string base64(const Digest& digest) {
  unsigned char text[kDigestInBase64 + 1];
  return {text, text + EVP_EncodeBlock(text, digest.data(), digest.size())};
}

/// The form that HashKnownHosts asks for.
std::string hashed(const std::string& name, const Digest& salt) {
  Digest digest{};
  HMAC(EVP_sha1(), salt.data(), salt.size(), reinterpret_cast<const unsigned char*>(name.data()),
       name.size(), digest.data(), nullptr);
  return sformat("{}{}|{}", kHashPrefix, base64(salt), base64(digest));
}

Digest random_salt() {
  Digest salt{};
  RAND_bytes(salt.data(), salt.size());
  return salt;
}

/// Whether a line's first field, a hash or a list of patterns, covers `name`.
bool applies(const std::string& field, const std::string& name) {
  if (!field.starts_with(kHashPrefix)) return matches_patterns(split_copy(lower(field), ","), name);
  if (field.size() < kHashPrefix.size() + kDigestInBase64) return false;
  unsigned char padded[kDigestInBase64] = {};
  EVP_DecodeBlock(padded, reinterpret_cast<const unsigned char*>(&field[kHashPrefix.size()]),
                  kDigestInBase64);
  Digest salt{};
  std::copy_n(padded, salt.size(), salt.begin());
  return field == hashed(name, salt);
}

}  // namespace

KnownHosts::KnownHosts(const SshSettings& settings)
    : settings_(settings),
      bare_name_(settings.key_alias.empty() ? lower(settings.host_name) : settings.key_alias),
      name_(settings.port == 22 || !settings.key_alias.empty()
                ? bare_name_
                : sformat("[{}]:{}", bare_name_, settings.port)) {
  for (const auto& path : settings.known_hosts_files) {
    const std::string text = read_file(path).value_or("");
    for (size_t start = 0, number = 1; start < text.size(); ++number) {
      const size_t end = std::min(text.find('\n', start), text.size());
      read_line(text.substr(start, end - start), sformat("{}:{}", path, number));
      start = end + 1;
    }
  }
}

void KnownHosts::read_line(const std::string& line, const std::string& place) {
  std::vector<std::string> fields = split_copy(line, " \t\r");
  if (fields.size() < 3 || fields[0].starts_with('#')) return;
  std::string marker;
  if (fields[0].starts_with('@')) {
    marker = fields[0];
    fields.erase(fields.begin());
  }
  const bool exact = applies(fields[0], name_);
  if (fields.size() < 3 || (!exact && (name_ == bare_name_ || !applies(fields[0], bare_name_)))) {
    return;
  }
  if (marker == "@cert-authority") {
    has_authority_ = true;
    return;
  }
  ssh_key key = nullptr;
  const auto type = ssh_key_type_from_name(fields[1].c_str());
  if (ssh_pki_import_pubkey_base64(fields[2].c_str(), type, &key) != SSH_OK) return;
  auto& entries = !marker.empty() ? revoked_ : exact ? known_ : known_without_port_;
  entries.push_back({SshKey(key, ssh_key_free), place});
}

std::string KnownHosts::preferred_algorithms() const {
  const auto& entries = known_.empty() ? known_without_port_ : known_;
  if (entries.empty()) return "";
  std::vector<std::string> algorithms = {"ssh-ed25519",         "ecdsa-sha2-nistp256",
                                         "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521",
                                         "rsa-sha2-512",        "rsa-sha2-256"};
  std::ranges::stable_partition(algorithms, [&](const std::string& algorithm) {
    return std::ranges::any_of(entries, [&](const Entry& entry) {
      const auto type = ssh_key_type(entry.key.get());
      return type == SSH_KEYTYPE_RSA ? algorithm.starts_with("rsa")
                                     : algorithm == ssh_key_type_to_char(type);
    });
  });
  return join(algorithms, ",");
}

std::optional<Failure> KnownHosts::verify(ssh_key key) const {
  const auto same = [key](const Entry& entry) {
    return ssh_key_cmp(entry.key.get(), key, SSH_KEY_CMP_PUBLIC) == 0;
  };
  if (const auto entry = std::ranges::find_if(revoked_, same); entry != revoked_.end()) {
    return Failure{Cause::kHostKeyChanged, "the host key is revoked in " + entry->place};
  }
  if (std::ranges::any_of(known_.empty() ? known_without_port_ : known_, same)) return std::nullopt;
  if (!known_.empty()) {
    if (settings_.policy == HostKeyPolicy::kAcceptAny) return std::nullopt;
    return make_failure(Cause::kHostKeyChanged, " from the one in " + known_.front().place);
  }
  if (settings_.policy == HostKeyPolicy::kKnownOnly) return make_failure(Cause::kHostKeyUnknown);
  record(key);
  return std::nullopt;
}

void KnownHosts::record(ssh_key key) const {
  const std::string& path = settings_.file_for_new_keys;
  char* encoded = nullptr;
  if (path.empty() || ssh_pki_export_pubkey_base64(key, &encoded) != SSH_OK) return;
  std::string line =
      sformat("{} {} {}\n", settings_.hash_new_keys ? hashed(name_, random_salt()) : name_,
              ssh_key_type_to_char(ssh_key_type(key)), std::string(encoded));
  ssh_string_free_char(encoded);

  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  ::mkdir(path.substr(0, path.rfind('/') + 1).c_str(), 0700);
  const Fd file(::open(path.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600));
  char last = '\n';
  if (file && ::pread(file.get(), &last, 1, ::lseek(file.get(), 0, SEEK_END) - 1) == 1 &&
      last != '\n') {
    line.insert(0, "\n");
  }
  if (!file || !write_all(file.get(), line)) {
    log(LogLevel::kInfo, "cannot record the key of {} in {}: {}", name_, path, errno_text());
  }
}

}  // namespace hvdrun::transport
