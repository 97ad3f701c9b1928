#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/fd.h"
#include "launcher/transport/carrier/carrier.h"

namespace hvdrun::transport {

/// Runs commands through OpenSSH's client, which never prompts. Must outlive its carriers' logins.
class SshProgram {
 public:
  SshProgram(std::string path, const Options& options);

  std::unique_ptr<Carrier> run(EventLoop& loop, const Destination& destination,
                               const std::string& command) const;

 private:
  std::string path_;
  const Options& options_;
  Fd config_;
  std::string config_path_;
};

/// Throws InputError if ssh, where it is installed, does not accept these values for -o.
void check_ssh_options(const std::vector<std::string>& options);

/// Why ssh did not get in, from its status and stderr; nothing if it did.
std::optional<Failure> classify_ssh_exit(int status, const std::string& errors);

}  // namespace hvdrun::transport
