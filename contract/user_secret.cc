#include "contract/user_secret.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "base/crypto.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/format.h"
#include "base/text.h"

namespace hvdrun::contract {
namespace {

constexpr size_t kShortest = 32;
constexpr size_t kLongest = 16384;

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  return value && *value ? std::optional(value) : std::nullopt;
}

[[noreturn]] void refuse(const std::string& problem) {
  throw InputError(sformat("{}\n  {}", problem, kHowToGiveASecret));
}

/// Processes on many hosts may do this at once. link() succeeds for only one of them, over NFS too,
/// and the others never see a partly written file.
void create_secret_file(const std::string& folder, const std::string& path) {
  ::mkdir(folder.c_str(), 0700);
  std::string draft = path + ".XXXXXX";
  const Fd file(::mkostemp(draft.data(), O_CLOEXEC));
  const bool created =
      file && write_all(file.get(), to_hex(crypto::random_bytes(kShortest)) + "\n") &&
      ::fsync(file.get()) == 0 && (::link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
  const int code = errno;
  if (file) ::unlink(draft.c_str());
  if (!created) refuse(sformat("cannot create the secret {}: {}", path, errno_text(code)));
}

std::string default_secret_file() {
  const std::optional<std::string> home = variable("HOME");
  if (!home) refuse("this job needs a secret, but neither HVDRUN_SECRET nor HOME is set");
  const std::string folder = *home + "/.hvdrun";
  std::string path = folder + "/secret";
  if (::access(path.c_str(), F_OK) != 0) create_secret_file(folder, path);
  return path;
}

std::string read_secret_file(const std::string& path) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  std::string bytes(kLongest, '\0');
  const ssize_t size =
      file && ::fstat(file.get(), &status) == 0 ? ::read(file.get(), bytes.data(), kLongest) : -1;
  if (size < 0) refuse(sformat("cannot read the secret {}: {}", path, errno_text()));
  if (status.st_uid != ::geteuid()) refuse(sformat("the secret {} belongs to another user", path));
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    throw InputError(sformat(
        "the secret {} has mode {:o}, which lets other users in\n  Replace it with a new secret "
        "in a file of mode 600.",
        path, status.st_mode & 0777));
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace

UserSecret UserSecret::read() {
  UserSecret secret{.source = "HVDRUN_SECRET"};
  std::optional<std::string> text = variable("HVDRUN_SECRET");
  if (!text) {
    const std::optional<std::string> given = variable("HVDRUN_SECRET_FILE");
    secret.is_default = !given;
    secret.source = given ? *given : default_secret_file();
    text = read_secret_file(secret.source);
  }
  secret.bytes = trim(*text);
  if (secret.bytes.size() < kShortest) {
    refuse(sformat("the secret in {} is shorter than {} bytes", secret.source, kShortest));
  }
  return secret;
}

}  // namespace hvdrun::contract
