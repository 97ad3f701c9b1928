// The input is an ssh_config, the output of `ssh -G`, a known_hosts file, and words to quote for a
// shell and split again.

#include "base/error.h"
#include "base/shell_words.h"
#include "base/text.h"
#include "launcher/transport/ssh/alike_hosts.h"
#include "launcher/transport/ssh/config_files.h"
#include "launcher/transport/ssh/known_hosts.h"
#include "launcher/transport/ssh/memory_file.h"
#include "target.h"

using namespace hvdrun;
using namespace hvdrun::transport;

namespace {

void check_alike_hosts(const std::string& text) {
  const auto alike = AlikeHosts::of("node1", {text});
  if (!alike) return;
  HVDRUN_CHECK(alike->includes("node1"));
  HVDRUN_CHECK(!alike->includes("node2") ||
               AlikeHosts::of("node2", {text}).value().includes("node1"));
}

/// No earlier line may hide a revoked key.
void check_known_hosts(const std::string& text) {
  const MemoryFile file(text + "\n@revoked node1 ssh-ed25519 AAAA\n");
  SshSettings settings{.host_name = "node1", .port = 2222, .known_hosts_files = {file.path()}};
  find_known_keys(settings);
  HVDRUN_CHECK(!settings.needs_program.empty());
  for (const std::string_view line : split(settings.known_keys.lines, "\n")) {
    HVDRUN_CHECK(line.starts_with("* ") && split(line).size() == 3);
  }
}

}  // namespace

void fuzz(std::string_view input) {
  HVDRUN_CHECK(shell_split(shell_quote(input), "") == std::vector{std::string(input)});
  check_alike_hosts(std::string(input));
  check_known_hosts(std::string(input));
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
