// The input is a file that hvdrun finds on disk: a job's record or log, or a project's ignore file,
// Python source or shell code. It is also a path and a compressed block of --sync.

#include <algorithm>
#include <set>

#include "base/format.h"
#include "base/shell_words.h"
#include "base/text.h"
#include "input_folder.h"
#include "launcher/protocol/sync/compression.h"
#include "launcher/protocol/sync/file_tree.h"
#include "launcher/record/log_reader.h"
#include "launcher/record/masked_command.h"
#include "launcher/spec/command_needs.h"
#include "launcher/sync/ignore_rules.h"
#include "launcher/sync/python_imports.h"
#include "refusal.h"
#include "target.h"

using namespace hvdrun;
using namespace hvdrun::record;

namespace {

using Words = std::vector<std::string>;

void check_record(const std::string& input) {
  may_refuse<NewerFormat>([&] {
    const auto record = decode_record(input, "record.json");
    if (!record) return;
    const std::string text = encode_record(*record);
    HVDRUN_CHECK(encode_record(decode_record(text, "record.json").value()) == text);
  });
  // Any bytes, such as those of a rank's last words, leave a record that can be read.
  const JobRecord failed{.command = {input}, .ended = 1, .failure = input};
  HVDRUN_CHECK(decode_record(encode_record(failed), "record.json").has_value());
}

/// The reader gives the same entries whether it finds the log whole, or follows it as it grows.
void check_log(std::string_view input) {
  static InputFolder folder;
  const auto read_on = [](LogReader& reader) {
    std::string frames;
    for (auto entries = reader.read(); !entries.empty(); entries = reader.read()) {
      for (const LogEntry& entry : entries) append_frame(frames, entry, entry.text);
    }
    return frames;
  };
  // Each reading fills a large buffer, so only what looks like a log gets this far.
  if (!input.starts_with(kLogMagic)) return;
  may_refuse<NewerFormat>([&] {
    LogReader follower{JobFolder(folder.path())};
    folder.write("log.0", input.substr(0, input.size() / 2));
    std::string followed = read_on(follower);
    folder.write("log.0", input);
    followed += read_on(follower);
    LogReader latecomer{JobFolder(folder.path())};
    HVDRUN_CHECK(read_on(latecomer) == followed && followed.size() < input.size());
  });
}

void check_masked_command(const std::string& input) {
  const std::string text = input.substr(0, 1000);
  const Words command{"sh", "-c", sformat("TOKEN={} train", shell_quote(text)), "KEY=" + text};
  HVDRUN_CHECK((masked_command(command) == Words{"sh", "-c", "TOKEN=... train", "KEY=..."}));
  for (const Words& words : {Words{"sh", "-c", text}, split_at(text, '\n')}) {
    const Words masked = masked_command(words);
    HVDRUN_CHECK(masked.size() == words.size() && (masked == words || contains(text, "=")));
  }
}

/// For some paths, whether the rules in `folder` ignore a file there, and then whether a folder.
std::vector<bool> verdicts(const std::string& folder) {
  const auto rules = sync::IgnoreRules().for_child(folder);
  std::vector<bool> ignored;
  for (const char* path : {"/a", "/a/b.py", "/a/b/c/data", "/x y"}) {
    for (const bool is_folder : {false, true}) {
      ignored.push_back(rules.ignores(folder + path, is_folder));
    }
  }
  return ignored;
}

void check_ignore_files(const std::string& input) {
  static InputFolder git;
  static InputFolder own;
  git.write(".gitignore", input);
  own.write(".hvdrunignore", input);
  may_refuse([&] {
    const std::vector<bool> ignored = verdicts(git.path());
    // Only a negated pattern can keep a folder where a file would be ignored.
    for (size_t i = 0; i < ignored.size(); i += 2) {
      HVDRUN_CHECK(!ignored[i] || ignored[i + 1] || contains(input, "!"));
    }
    // The two formats differ only in white space, encodings and a leading "./".
    const bool is_plain = !contains(input, "./") && std::ranges::all_of(input, [](char c) {
      return c == '\n' || (c > ' ' && c <= '~');
    });
    HVDRUN_CHECK(verdicts(own.path()) == ignored || !is_plain);
  });
}

void check_imports(const std::string& input) {
  static InputFolder folder;
  static const Words modules = [] {
    Words names{"a/b/c/last.py", "a/b/c/model.py", "a/b/__init__.py", "lib/tools/io.py"};
    for (const std::string& name : names) folder.write(name, "");
    return names;
  }();
  // A relative import with more dots could lead out of the folder.
  if (contains(input, "...")) return;
  folder.write("a/b/c/train.py", input + "\n)\nimport last\n");
  const Words found = launcher::imported_files({"a/b/c/train.py"}, "lib", folder.path());
  HVDRUN_CHECK(std::ranges::count(found, modules[0]) == 1);
  for (const std::string& file : found) HVDRUN_CHECK(std::ranges::count(modules, file) == 1);
}

void check_shell_code(std::string_view input) {
  static InputFolder folder;
  static const std::string python = folder.write("d/python", "");
  // With a "d" before each slash, no path leads out of the folder.
  std::string text;
  for (const char c : input.substr(0, input.find('\0'))) text += c == '/' ? "d/" : std::string{c};
  for (const Words& words : {Words{"sh", "-c", text}, split_at(text, '\n')}) {
    const Words scripts = launcher::named_scripts(words, "", folder.path());
    const std::set<std::string> distinct(scripts.begin(), scripts.end());
    HVDRUN_CHECK(distinct.size() == scripts.size() && !distinct.contains(""));
    for (const auto& [name, path] :
         launcher::environment_programs(words, folder.path() + "/d", folder.path())) {
      HVDRUN_CHECK(name == "python" && path == python);
    }
  }
}

void check_sync_input(const std::string& input) {
  if (sync::is_plain_path(input)) {
    const std::string path = sync::joined("/copy", input);
    HVDRUN_CHECK(std::filesystem::path(path).lexically_normal().string() == path);
    HVDRUN_CHECK(sync::is_within(path, "/copy") && sync::is_within(input, sync::parent_of(input)));
  }
  may_refuse<wire::Malformed>([&] { HVDRUN_CHECK(sync::decompress(input, 999).size() <= 999); });
}

}  // namespace

void fuzz(std::string_view input) {
  const std::string text(input);
  check_record(text);
  check_log(text);
  check_masked_command(text);
  check_ignore_files(text);
  check_imports(text);
  check_shell_code(text);
  check_sync_input(text);
}
