#pragma once

#include <string>
#include <string_view>

namespace hvdrun::contract {

inline constexpr std::string_view kHowToGiveASecret =
    "Give every host the same secret, such as the output of `openssl rand -hex 32`: in "
    "HVDRUN_SECRET, in a file of mode 600 that HVDRUN_SECRET_FILE names, or in ~/.hvdrun/secret.";

/// The shared secret with which processes authenticate each other when no single hvdrun started
/// them all.
struct UserSecret {
  std::string bytes;
  /// The variable or the file that it came from, for messages.
  std::string source;
  /// Whether the secret came from ~/.hvdrun/secret, which is the same on all hosts only if they
  /// share that folder.
  bool is_default = false;

  /// From HVDRUN_SECRET, else the file HVDRUN_SECRET_FILE, else ~/.hvdrun/secret, which is created
  /// if it is missing. Throws InputError.
  static UserSecret read();
};

}  // namespace hvdrun::contract
