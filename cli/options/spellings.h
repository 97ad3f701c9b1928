#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/options/command.h"

namespace hvdrun::cli {

struct NormalisedLine {
  /// The subcommand that the first word names, or else the program itself.
  const Command* command;
  /// For CLI11: every flag has its long name, and every value is a word that starts with
  /// kValueMark.
  std::vector<std::string> words;
  /// The program to run and its arguments: every word from the first that is not a flag, or every
  /// word after "--".
  std::vector<std::string> program;
};

/// Rewrites a command line for CLI11, by the rules of Python's argparse that horovodrun's users
/// rely on and CLI11 lacks: abbreviations, long flags with one dash, "-np=2", and an empty value
/// after '='. Throws InputError.
NormalisedLine normalise(std::span<const std::string> words, const Command& root);

}  // namespace hvdrun::cli
