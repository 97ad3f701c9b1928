#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "cli/options/values.h"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace hvdrun::launcher {
struct JobSpec;
}

/// Wrappers for CLI11's App and Option that add what CLI11 lacks: spellings such as "-np", config
/// keys and warnings. CLI11 is slow to compile, so only command.cc includes it.
namespace hvdrun::cli {

/// Which program a flag comes from. An abbreviation is looked up among horovodrun's flags first,
/// then among hvdrun's own, and then among torchrun's, so that an added flag never makes an
/// existing command line ambiguous. The flags that torchrun has may also be written with
/// underscores.
enum class Origin {
  kHorovod,
  kNew,
  kShared,  ///< A flag of hvdrun's own that torchrun also has.
  kTorchrun,
  kLater,  ///< A flag of hvdrun's own that is looked up last, as it shares another's prefix.
};

/// The prefix of each value that is passed to Command::parse(). CLI11 would otherwise give values
/// such as "{}", "[[aa]]" and "--" a special meaning.
inline constexpr char kValueMark = '=';

/// The optional parts of a flag's declaration.
struct FlagExtras {
  /// The flag's name in messages. If it is empty, the first long spelling is used.
  std::string name;
  /// Flags with the same non-empty group exclude each other.
  std::string exclusive_group;
  /// The config file key that can be used instead of the flag, as "section.key".
  std::string config_key;
  /// Reads the value of `config_key`. If it is unset, the flag's own binding reads that value.
  Binding config_binding;
  /// The environment variable that is used if the flag is not given.
  std::string variable;
  /// A value of 0 counts as if the flag were not given, so `variable` applies.
  bool zero_is_unset = false;
  /// Returns true if the flag has no effect on this job. The user then gets a warning that ends
  /// with `idle_reason`.
  std::function<bool(const launcher::JobSpec&)> is_idle;
  std::string idle_reason;
  /// The flag is not in the help.
  bool hidden = false;
  /// If the flag is given, all other arguments are ignored, as with --help.
  bool stands_alone = false;
};

class Flag {
 public:
  Origin origin;
  std::vector<std::string> spellings;
  Binding binding;
  FlagExtras extras;

  /// The first long spelling.
  [[nodiscard]] const std::string& long_name() const;
  [[nodiscard]] const std::string& name() const;
  /// Empty for a hidden flag.
  [[nodiscard]] std::string heading() const;
  /// Empty for a switch.
  [[nodiscard]] std::string value_names() const;
  [[nodiscard]] std::string help() const;
  /// Whether the parsed command line has this flag.
  [[nodiscard]] bool given() const;

 private:
  friend class Command;
  CLI::Option* option_ = nullptr;
};

/// The program, or one of its subcommands.
class Command {
 public:
  struct Description {
    /// Empty for the program itself.
    std::string name;
    /// What follows the name in the usage line.
    std::string arguments;
    /// What the command does. For a subcommand, this continues a sentence that starts with its
    /// name.
    std::string summary;
    /// The help shows `examples` before the flags and `notes` after them, both verbatim.
    std::string examples;
    std::string notes;
    /// Whether the command takes the job's flags, followed by a program to run.
    bool describes_job = false;
  };

  explicit Command(Description description);
  Command(const Command&) = delete;

  /// `on_chosen` is called when a command line starts with the subcommand's name.
  Command& add_subcommand(Description description, std::function<void()> on_chosen);
  /// Sets the help's heading for the flags that are added from now on.
  void start_group(const std::string& heading);
  /// `spellings` are separated by spaces. In `help`, "{}" stands for the bound field's default.
  void add(Origin origin, std::string_view spellings, Binding binding, std::string help = "",
           FlagExtras extras = {});
  /// Adds an optional positional argument, such as a process id.
  void add_operand(const Binding& binding);

  /// Runs the bindings and `on_chosen`. `words` come from normalise(). Throws InputError.
  void parse(std::vector<std::string> words);
  /// Throws the InputError for an argument that this subcommand does not take.
  [[noreturn]] void refuse(std::string_view word) const;

  [[nodiscard]] const Description& description() const { return description_; }
  /// Such as "hvdrun check [flags] [program]".
  [[nodiscard]] std::string usage() const;
  /// In the order of their declaration. For a subcommand, those that it inherits come first.
  [[nodiscard]] std::vector<const Flag*> flags() const;
  [[nodiscard]] size_t operand_count() const { return operand_count_; }
  [[nodiscard]] const std::list<Command>& subcommands() const { return subcommands_; }

 private:
  Description description_;
  std::shared_ptr<CLI::App> app_;
  const Command* inherits_from_ = nullptr;
  std::list<Flag> flags_;
  size_t operand_count_ = 0;
  std::list<Command> subcommands_;
};

}  // namespace hvdrun::cli
