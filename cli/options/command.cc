#include "cli/options/command.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"

namespace hvdrun::cli {
namespace {

Value unmarked(std::string_view word, std::string_view place) { return {word.substr(1), place}; }

CLI::callback_t callback_for(const Binding& binding, const std::string& place) {
  return [assign = binding.assign, place](const CLI::results_t& words) {
    std::vector<Value> values;
    for (const std::string& word : words) values.push_back(unmarked(word, place));
    assign(values);
    return true;
  };
}

/// CLI11 names the two conflicting flags only in its message text, so this finds them again.
[[noreturn]] void throw_exclusion(const CLI::App& app) {
  std::vector<CLI::Option*> given = app.parse_order();
  for (const CLI::App* subcommand : app.get_subcommands()) {
    given.insert(given.end(), subcommand->parse_order().begin(), subcommand->parse_order().end());
  }
  for (auto later = given.begin(); later != given.end(); ++later) {
    const auto rivals = (*later)->get_excludes();
    const auto earlier = std::find_first_of(given.begin(), later, rivals.begin(), rivals.end());
    if (earlier == later) continue;
    throw InputError(sformat("--{} and --{} exclude each other\n  Keep one of them.",
                             (*earlier)->get_lnames()[0], (*later)->get_lnames()[0]));
  }
  check_failed("two flags exclude each other", __FILE__, __LINE__);
}

}  // namespace

const std::string& Flag::long_name() const {
  return *std::ranges::find_if(spellings, [](const auto& word) { return word.starts_with("--"); });
}

const std::string& Flag::name() const { return extras.name.empty() ? long_name() : extras.name; }
std::string Flag::heading() const { return option_->get_group(); }
std::string Flag::value_names() const { return option_->get_type_name(); }
std::string Flag::help() const { return option_->get_description(); }

bool Flag::given() const {
  if (option_->empty()) return false;
  return !extras.zero_is_unset ||
         seconds(0).read(unmarked(option_->results().back(), name())) != Duration();
}

Command::Command(Description description)
    : description_(std::move(description)),
      app_(std::make_shared<CLI::App>(description_.summary, description_.name)) {
  app_->set_help_flag();  // --help is declared like any other flag.
}

Command& Command::add_subcommand(Description description, std::function<void()> on_chosen) {
  Command& subcommand = subcommands_.emplace_back(std::move(description));
  app_->add_subcommand(subcommand.app_)->callback(std::move(on_chosen));
  if (subcommand.description_.describes_job) {
    subcommand.app_->fallthrough();
    subcommand.inherits_from_ = this;
  }
  return subcommand;
}

void Command::start_group(const std::string& heading) { app_->option_defaults()->group(heading); }

void Command::add(Origin origin, std::string_view spellings, Binding binding, std::string help,
                  FlagExtras extras) {
  Flag& flag = flags_.emplace_back();
  flag.origin = origin;
  flag.spellings = split_copy(spellings, " ");
  flag.binding = std::move(binding);
  flag.extras = std::move(extras);

  // CLI11 allows only one letter after a single dash. normalise() replaces the other spellings.
  std::vector<std::string> names = flag.spellings;
  std::erase_if(names, [](const std::string& name) { return name.size() > 2 && name[1] != '-'; });
  if (const size_t at = help.find("{}"); at != std::string::npos) {
    HVDRUN_CHECK(!flag.binding.default_text.empty());
    help.replace(at, 2, flag.binding.default_text);
  }

  const size_t arity = split(flag.binding.value_names).size();
  if (arity == 0) {
    const auto turn_on = [&flag] { flag.binding.assign({{Value{"true", flag.name()}}}); };
    flag.option_ = app_->add_flag_callback(join(names, ","), turn_on, help);
  } else {
    using enum CLI::MultiOptionPolicy;
    flag.option_ = app_->add_option(join(names, ","), callback_for(flag.binding, flag.name()), help)
                       ->type_size(static_cast<int>(arity))
                       ->multi_option_policy(flag.binding.repeatable ? TakeAll : TakeLast);
  }
  flag.option_->type_name(flag.binding.value_names);
  if (flag.extras.hidden) flag.option_->group("");
  if (flag.extras.exclusive_group.empty()) return;
  for (const Flag& other : flags_) {
    if (&other != &flag && other.extras.exclusive_group == flag.extras.exclusive_group) {
      flag.option_->excludes(other.option_);
    }
  }
}

void Command::add_operand(const Binding& binding) {
  app_->add_option(binding.value_names, callback_for(binding, binding.value_names));
  ++operand_count_;
}

void Command::parse(std::vector<std::string> words) try {
  std::ranges::reverse(words);  // CLI11 takes them from the back.
  app_->parse(words);
} catch (const CLI::ExcludesError&) {
  throw_exclusion(*app_);
} catch (const CLI::ParseError& error) {
  throw InputError(error.what());
}

void Command::refuse(std::string_view word) const {
  throw InputError(
      sformat("{} does not take {}\n  Usage: {}", description_.name, in_quotes(word), usage()));
}

std::string Command::usage() const {
  const std::string& name = description_.name;
  return sformat("hvdrun {}{}{}", name, name.empty() ? "" : " ", description_.arguments);
}

std::vector<const Flag*> Command::flags() const {
  std::vector<const Flag*> all;
  if (inherits_from_ != nullptr) all = inherits_from_->flags();
  for (const Flag& flag : flags_) all.push_back(&flag);
  return all;
}

}  // namespace hvdrun::cli
