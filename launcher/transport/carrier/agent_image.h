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

  /// In hexadecimal. Computed on first use, since it takes about 10 ms and only an upload needs it.
  /// Not thread-safe.
  [[nodiscard]] const std::string& sha256() const;

  std::string bytes;
  std::string needed_glibc;  ///< The oldest version on which it runs, such as "2.28".

 private:
  mutable std::string sha256_;
};

/// A boot script reports to the launcher with lines on stdout that start with this marker.
constexpr std::string_view kBootMarker = "hvdrun-boot: ";

/// Returns a POSIX shell script that finds the agent in the user's cache, or installs it there, and
/// then execs the agent. The script reports "send" to ask on stdin for a line with the image's
/// SHA-256 and then the image, "ready" just before the agent's first byte, and "failed <fault>
/// <why>", where the fault is "host" or "network".
///
/// The script is one line with no single quote, backslash or exclamation mark, so that inside
/// single quotes it means the same to sh, csh and fish.
std::string boot_script(const AgentImage& image);

/// The script as a command for any login shell.
std::string boot_command(const AgentImage& image);

/// Returns shell code to put before boot_script() where stdin may be missing. The code reports
/// "ping" and reads a line. If the read fails, it reports "deaf" and exits.
std::string stdin_check();

struct DialBackTarget {
  std::vector<std::string> addresses;
  int port = 0;
  std::string fingerprint;
};

/// Like boot_script(), but needs no stdin: the script downloads the agent from the launcher, and
/// the agent then connects to the launcher ("dials back"). Each report starts with the shell word
/// `name`. The script contains no secret.
std::string dial_back_script(const AgentImage& image, const DialBackTarget& target,
                             std::string_view name);

/// Turns a "failed" report into a message and a hint for the user.
ConnectFailure boot_failure(const std::string& report);

}  // namespace hvdrun::transport
