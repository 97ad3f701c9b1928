#pragma once

#include <memory>
#include <string>
#include <vector>

#include "launcher/transport/carrier/carrier.h"
#include "launcher/transport/ssh/memory_file.h"
#include "launcher/transport/ssh/ssh_settings.h"

namespace hvdrun::transport {

/// OpenSSH's client, which is never allowed to prompt. This object must live until the carriers
/// from run() have logged in. Call run() from the loop's thread; any thread may call the other
/// methods.
class SshProgram {
 public:
  using Words = std::vector<std::string>;

  /// `command` is what to run on every host.
  SshProgram(std::string path, const Options& options, std::string command);

  std::unique_ptr<Carrier> run(EventLoop& loop, const Destination& destination,
                               const SshSettings& settings) const;

  /// The `ssh -G` command that prints a host's settings. `file` replaces the usual files.
  [[nodiscard]] Words query(const Destination& destination, const std::string& file = "") const;
  /// Like query(), but the command also lists on stderr the files that it reads.
  [[nodiscard]] Words verbose_query(const Destination& destination) const;
  /// The `ssh -G` command that prints the settings of a user who has set nothing.
  [[nodiscard]] Words defaults_query() const;

  /// Whether this is a script around ssh, which may give each host other options.
  [[nodiscard]] bool is_script() const { return is_script_; }

  /// The path of a config file that includes the usual files, and then sets
  /// `StrictHostKeyChecking accept-new` for hosts where they leave it unset.
  [[nodiscard]] const std::string& accept_new_config() const { return accept_new_config_.path(); }
  /// The path of a config file that includes the usual files and adds hvdrun's defaults. Unlike -o
  /// options, a file also applies to the ssh that connects to a jump host.
  [[nodiscard]] const std::string& jump_config() const { return jump_config_.path(); }

 private:
  [[nodiscard]] Words command_line(const Destination& destination, const Words& flags) const;

  std::string path_;
  bool is_script_;
  const Options& options_;
  std::string command_;
  MemoryFile accept_new_config_;
  MemoryFile jump_config_;
};

/// Returns the path of ssh, or an empty string if ssh is missing or cannot run as this user.
std::string find_ssh_program();

/// Throws InputError if an option is not a valid argument for -o, or an installed ssh rejects it.
void check_ssh_options(const std::vector<std::string>& options);

}  // namespace hvdrun::transport
