#include "runtime/bootstrap/shared_key.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/format.h"
#include "base/text.h"
#include "runtime/control/authentication.h"
#include "runtime/settings/settings.h"

namespace hvdrun::runtime {
namespace {

constexpr size_t kShortest = 32;
constexpr size_t kLongest = 16384;
constexpr std::string_view kHowToGiveOne =
    "Give every rank the same secret, such as the output of `openssl rand -hex 32`: in "
    "HVDRUN_SECRET, in a file of mode 600 that HVDRUN_SECRET_FILE names, or in ~/.hvdrun/secret. "
    "A job that hvdrun starts needs none.";

[[noreturn]] void refuse(const std::string& problem) {
  throw InputError(sformat("{}\n  {}", problem, kHowToGiveOne));
}

/// Ranks on many hosts may do this at once. A hard link lets one of them win, over NFS too, and
/// shows the others a complete file.
void create_secret_file(const std::string& folder, const std::string& path) {
  ::mkdir(folder.c_str(), 0700);
  std::string draft = path + ".XXXXXX";
  const Fd file(::mkostemp(draft.data(), O_CLOEXEC));
  const bool created = file && write_all(file.get(), to_hex(make_nonce()) + "\n") &&
                       ::fsync(file.get()) == 0 &&
                       (::link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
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

SharedKey SharedKey::of_user(const std::string& job) {
  SharedKey key{.source = "HVDRUN_SECRET"};
  std::optional<std::string> text = variable("HVDRUN_SECRET");
  if (!text) {
    const std::optional<std::string> given = variable("HVDRUN_SECRET_FILE");
    key.is_default = !given;
    key.source = given ? *given : default_secret_file();
    text = read_secret_file(key.source);
  }
  const std::string_view secret = trim(*text);
  if (secret.size() < kShortest)
    refuse(sformat("the secret in {} is shorter than {} bytes", key.source, kShortest));
  key.bytes = derive_key(secret, "meeting " + job);
  return key;
}

std::string SharedKey::mismatch(const std::string& own, const std::string& other) const {
  if (source.empty()) return sformat("{} does not know the secret of {}", other, own);
  return sformat("{} does not know the secret that {} has in {}{}\n  {}", other, own, source,
                 is_default ? ", as happens where hosts do not share that folder" : "",
                 kHowToGiveOne);
}

}  // namespace hvdrun::runtime
