// The input is an ssh_config, the output of `ssh -G`, and words to quote for a shell and split
// again.

#include "base/error.h"
#include "base/shell_words.h"
#include "base/text.h"
#include "launcher/transport/ssh/config_files.h"
#include "target.h"

using namespace hvdrun;
using namespace hvdrun::transport;

void fuzz(std::string_view input) {
  HVDRUN_CHECK(shell_split(shell_quote(input), "") == std::vector{std::string(input)});
  // Include would have it read this machine's files.
  if (contains(lower(std::string(input)), "include")) return;

  const Destination host{.host = "node1"};
  const Options options{.ssh_options = {std::string(input)}};
  const auto check = [&](const HostConfig& config) {
    const SshSettings settings = make_ssh_settings(host, options, config, built_in_defaults());
    HVDRUN_CHECK(settings.port >= 0 && settings.port <= 65535);
    HVDRUN_CHECK(!config.contains("revokedhostkeys") || !settings.needs_program.empty());
  };
  check(parse_host_config(input));
  try {
    check(read_config_files(host, options));
  } catch (const InputError& error) {
    HVDRUN_CHECK(*error.what() != '\0');
  }
}
