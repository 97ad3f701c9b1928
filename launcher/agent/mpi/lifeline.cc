#include "launcher/agent/mpi/lifeline.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/format.h"
#include "device_probe/system_files.h"

namespace hvdrun::mpi {
namespace {

constexpr char kLifelinePrefix[] = "lifeline.";
constexpr char kKeepMark[] = "/keep-slots";

std::string lifeline_path(const std::string& folder, int rank) {
  return sformat("{}/{}{}", folder, kLifelinePrefix, rank);
}

Fd open_for_writing(const std::string& path) {
  return Fd(::open(path.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
}

}  // namespace

void attach_lifeline(const std::string& folder, int rank) {
  const std::string path = lifeline_path(folder, rank);
  if (::mkfifo(path.c_str(), 0600) != 0) throw_errno("cannot create " + path);
  const int fd = ::open(path.c_str(), O_RDONLY | O_NONBLOCK);
  if (fd < 0) throw_errno("cannot open " + path);
  // Nothing is ever written, so only the closing of the last writer raises the signal.
  ::fcntl(fd, F_SETOWN, -::getpgrp());
  ::fcntl(fd, F_SETFL, O_ASYNC);
}

Fd hold_lifeline(const std::string& folder, int rank) {
  return open_for_writing(lifeline_path(folder, rank));
}

void keep_slots(const std::string& folder) {
  const Fd mark(::open((folder + kKeepMark).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
}

std::vector<Fd> shield_ranks(const std::string& folder) {
  keep_slots(folder);
  std::vector<Fd> held;
  for (const std::string& name : device_probe::SystemFiles().list(folder)) {
    if (name.starts_with(kLifelinePrefix)) held.push_back(open_for_writing(folder + "/" + name));
  }
  return held;
}

bool slots_are_kept(const std::string& folder) {
  return ::access((folder + kKeepMark).c_str(), F_OK) == 0;
}

}  // namespace hvdrun::mpi
