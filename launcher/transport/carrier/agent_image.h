#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "launcher/protocol/connect_failure.h"

namespace hvdrun::transport {

/// The agent program, as it is sent to hosts that lack it.
struct AgentImage {
  /// Throws Error if the file cannot be read.
  explicit AgentImage(const std::string& path);

  /// In hexadecimal. It takes about 10 ms, so only an upload asks for it. Not thread-safe.
  [[nodiscard]] const std::string& sha256() const;

  std::string bytes;
  std::string needed_glibc;  ///< The oldest version on which it runs, such as "2.28".

 private:
  mutable std::string sha256_;
};

/// The script's reports are lines of stdout that start with this.
constexpr std::string_view kBootMarker = "hvdrun-boot: ";

/// A POSIX shell script that finds the agent in the user's cache, or fills the cache, and then
/// becomes the agent. It reports "send" to ask on stdin for a line with the image's SHA-256 and
/// then the image, "ready" just before the agent's first byte, and "failed <fault> <why>", where
/// the fault is "host" or "network".
///
/// It is one line with no single quote, backslash or exclamation mark, so that inside single
/// quotes it means the same to sh, csh and fish.
std::string boot_script(const AgentImage& image);

/// The script as a command for any login shell.
std::string boot_command(const AgentImage& image);

/// To go before boot_script() where stdin may be missing. It reports "ping" and reads a line, or
/// reports "deaf" and ends.
std::string stdin_check();

struct DialBackTarget {
  std::vector<std::string> addresses;
  int port = 0;
  std::string fingerprint;
};

/// As boot_script(), with no need of stdin: it downloads the agent from the launcher, and has it
/// dial back. Each report starts with the shell word `name`. Nothing in it is secret.
std::string dial_back_script(const AgentImage& image, const DialBackTarget& target,
                             std::string_view name);

/// What a "failed" report means to the user.
Failure boot_failure(const std::string& report);

}  // namespace hvdrun::transport
