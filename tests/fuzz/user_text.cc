// The input is what a user types: a command line with a word on each line, a config file, the value
// of one setting, and keys at a debugger's prompt.

#include <algorithm>

#include "base/plain_text.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "cli/options/config_file.h"
#include "cli/options/flags.h"
#include "cli/options/spellings.h"
#include "cli/options/torchrun_values.h"
#include "discovery/plan/rank_plan.h"
#include "input_folder.h"
#include "launcher/debug/line_editor.h"
#include "launcher/hosts/interface_filter.h"
#include "refusal.h"
#include "target.h"

using namespace hvdrun;
using namespace hvdrun::cli;

namespace {

using Words = std::vector<std::string>;

bool is_in(int64_t number, int64_t least, int64_t most) {
  return number >= least && number <= most;
}

/// hvdrun's real flags. Declaring them takes far longer than parsing, so all inputs share them.
struct Flags {
  Flags() {
    for (const Flag* flag : root->flags()) {
      const FlagExtras& extras = flag->extras;
      if (extras.config_key.empty()) continue;
      const Binding& binding = extras.config_binding.assign ? extras.config_binding : flag->binding;
      keys[extras.config_key] = [&binding](const Value& value) { binding.assign({&value, 1}); };
    }
  }

  Options options;
  std::unique_ptr<Command> root = declare_command(options);
  ConfigKeys keys;
};

void check_command_line(Flags& flags, std::string_view input) {
  // An argument cannot hold a zero byte.
  const Words words = split_at(input.substr(0, input.find('\0')), '\n');
  may_refuse([&] {
    const NormalisedLine line = normalise(words, *flags.root);
    // The program gets its arguments unchanged.
    HVDRUN_CHECK(line.program.size() <= words.size());
    HVDRUN_CHECK(std::equal(line.program.rbegin(), line.program.rend(), words.rbegin()));
    flags.root->parse(line.words);
    const launcher::JobSpec& job = flags.options.job;
    HVDRUN_CHECK(is_in(job.num_proc.value_or(1), 1, discovery::kMaxRanks));
    HVDRUN_CHECK(job.host_timeout >= std::chrono::seconds(1));
    for (const auto& [name, value] : job.environment) {
      HVDRUN_CHECK(!name.empty() && !contains(name, "="));
    }
  });
}

void check_config_file(const ConfigKeys& keys, std::string_view input) {
  static InputFolder folder;
  const std::string path = folder.write("config.yaml", input);
  try {
    for (const std::string& warning : apply_config_file(path, keys)) {
      HVDRUN_CHECK(warning.starts_with(path) && plain_text(warning) == warning);
    }
  } catch (const InputError& error) {
    HVDRUN_CHECK(contains(error.what(), path));
  }
}

/// `step` reads a value that came from "PLACE". An error must start with that.
template <typename Step>
void may_refuse_value(Step step) {
  try {
    step();
  } catch (const InputError& error) {
    HVDRUN_CHECK(std::string_view(error.what()).starts_with("PLACE: "));
  }
}

void check_settings(std::string_view text) {
  may_refuse_value([&] {
    const int64_t number = read_whole_number("PLACE", text, -5, 1 << 20);
    HVDRUN_CHECK(is_in(number, -5, 1 << 20));
    HVDRUN_CHECK(read_real_number("PLACE", text, -5, 1 << 20) == static_cast<double>(number));
    HVDRUN_CHECK(number < 0 || read_bytes("PLACE", text) == static_cast<size_t>(number));
  });
  may_refuse_value([&] { HVDRUN_CHECK(read_bytes("PLACE", text) <= size_t{1} << 62); });
  may_refuse_value([&] {
    const double seconds = to_seconds(read_duration("PLACE", text, 0.5));
    HVDRUN_CHECK(seconds >= 0.5 && seconds <= kUnbounded);
  });
  may_refuse_value([&] {
    const auto [low, high] = read_port_range("PLACE", text);
    HVDRUN_CHECK(is_in(low, 1, high));
  });
  if (const auto indices = parse_index_list(text, 100)) {
    HVDRUN_CHECK(!indices->empty() && indices->size() <= 200);
    for (const int index : *indices) HVDRUN_CHECK(is_in(index, 0, 99));
  }
  const std::string quoted = in_quotes(text);
  HVDRUN_CHECK(quoted.size() < 250 && plain_text(quoted) == quoted);
}

void check_torchrun_values(std::string_view text) {
  const Value value{text, "PLACE"};
  may_refuse_value([&] {
    const auto [least, most] = node_count().read(value);
    HVDRUN_CHECK(is_in(least, 1, most) && is_in(most, 1, discovery::kMaxHosts));
  });
  may_refuse_value([&] {
    const auto read = endpoint().read(value);
    HVDRUN_CHECK(read.has_value() != trim(text).empty());
    if (!read) return;
    HVDRUN_CHECK(!read->host.empty() && contains(text, read->host));
    HVDRUN_CHECK(is_in(read->port.value_or(0), 0, 65535));
  });
  may_refuse_value([&] {
    const auto timeout = rendezvous_config().read(value).join_timeout;
    HVDRUN_CHECK(!timeout || *timeout >= std::chrono::seconds(1));
  });
  may_refuse_value([&] {
    for (const auto& [rank, streams] : stream_choice().read(value).by_local_rank) {
      HVDRUN_CHECK(rank >= 0 && is_in(streams, 0, 3));
    }
  });
  std::string escaped;
  for (const char c : text) escaped.append(c == ',' ? 2 : 1, c);
  HVDRUN_CHECK(text.empty() || phrases().read({escaped, "PLACE"}) == Words{std::string(text)});
}

void check_interface_filter(const std::string& entry) {
  if (entry.starts_with('^')) return;
  may_refuse([&] {
    const launcher::InterfaceFilter including({entry});
    const launcher::InterfaceFilter excluding({"^" + entry});
    for (const char* address : {"10.1.2.3", "fd00::1"}) {
      const device_probe::Interface interface{.name = "eth0", .address = address};
      HVDRUN_CHECK(including.preference(interface).has_value() !=
                   excluding.preference(interface).has_value());
    }
  });
}

/// The lines that result if the keys arrive `step` bytes at a time.
Words typed_lines(std::string_view input, size_t step) {
  debug::LineEditor editor;
  Words lines;
  std::string keys;
  for (size_t at = 0; at < input.size(); at += step) {
    keys += input.substr(at, step);
    while (const auto line = editor.feed(keys)) {
      HVDRUN_CHECK(!contains(*line, "\x1b"));
      lines.push_back(*line);
      editor.begin("(Pdb) ");
    }
    HVDRUN_CHECK(editor.line().cursor <= editor.line().text.size());
  }
  return lines;
}

}  // namespace

void fuzz(std::string_view input) {
  static Flags flags;
  flags.options = {};
  check_command_line(flags, input);
  check_config_file(flags.keys, input);
  check_settings(input);
  check_torchrun_values(input);
  check_interface_filter(std::string(input));
  HVDRUN_CHECK(typed_lines(input, 1) == typed_lines(input, input.size()));
}
