// The input is an ssh_config, and also words to quote for a shell and split again.

#include "launcher/transport/ssh/ssh_config.h"

#include <sys/mman.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/format.h"
#include "base/shell_words.h"
#include "base/text.h"
#include "launcher/transport/ssh/ssh_settings.h"
#include "target.h"

using namespace hvdrun;
using namespace hvdrun::transport;

void fuzz(std::string_view input) {
  HVDRUN_CHECK(shell_split(shell_quote(input), "") == std::vector{std::string(input)});
  // Include would have it read this machine's files.
  if (contains(lower(std::string(input)), "include")) return;

  const Fd file(::memfd_create("config", 0));
  write_all(file.get(), input);
  SshConfig config;
  config.add_file(sformat("/proc/self/fd/{}", file.get()), "/none", "/none");
  const SshSettings settings =
      make_ssh_settings({.host = "node1"}, {}, config.lookup("node1"), {"me", "/none"});
  HVDRUN_CHECK(settings.port >= 1 && settings.port <= 65535);
}
