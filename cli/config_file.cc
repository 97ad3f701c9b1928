#include "cli/config_file.h"

#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/text_file.h"
#include "base/typed_text.h"
#include "cli/values.h"

namespace hvdrun::cli {
namespace {

constexpr size_t kLargestFile = size_t{1} << 20;
constexpr size_t kMostWarnings = 10;
/// Aliases can make a small file stand for billions of keys, or for a loop.
constexpr int kMostKeys = 200000;
constexpr int kDeepestMerge = 32;

std::string_view key_of(const Tunable& tunable) {
  return tunable.config_key.substr(tunable.config_key.starts_with('!') ? 1 : 0);
}

class ConfigReader {
 public:
  explicit ConfigReader(const std::string& path) : path_(path) {
    for (const Tunable& tunable : all_tunables()) {
      keys_.emplace_back(key_of(tunable));
      sections_.push_back(keys_.back().substr(0, keys_.back().find('.')));
    }
  }

  Config read(const YAML::Node& root) && {
    if (root.IsNull()) throw InputError(sformat("the config file {} is empty", path_));
    for (const auto& [name, entry] : entries(root, "the file")) {
      if (entry.value.IsNull()) continue;
      if (name == "controller") {
        const bool mpi = one_of(scalar(entry, name), place(entry, name), {"gloo", "mpi"}) == 1;
        config_.controller = mpi ? launcher::Controller::kMpi : launcher::Controller::kGloo;
      } else if (std::find(sections_.begin(), sections_.end(), name) != sections_.end()) {
        read_section(name, entry.value);
      } else {
        skip(entry, name);
      }
    }
    return std::move(config_);
  }

 private:
  struct Entry {
    int line;
    YAML::Node value;
  };
  using Entries = std::map<std::string, Entry>;

  void read_section(const std::string& section, const YAML::Node& node) {
    const Entries found = entries(node, section);
    if (section == "stall_check" && !found.empty()) {
      config_.tuning["STALL_CHECK_DISABLE"] = {"0", section};
    }
    for (const auto& [name, entry] : found) {
      const std::string key = sformat("{}.{}", section, name);
      const size_t index = std::find(keys_.begin(), keys_.end(), key) - keys_.begin();
      if (index == keys_.size()) {
        skip(entry, key);
      } else if (!entry.value.IsNull()) {
        const Tunable& tunable = all_tunables()[index];
        std::string text = variable_text(tunable.kind, scalar(entry, key), place(entry, key));
        if (tunable.config_key.starts_with('!')) text = text == "1" ? "0" : "1";
        config_.tuning[tunable.variable] = {std::move(text), key};
      }
    }
  }

  /// As PyYAML reads a mapping: the last of a repeated key wins, and "<<" supplies defaults.
  Entries entries(const YAML::Node& mapping, std::string_view what, int depth = 0) {
    if (!mapping.IsMap()) {
      throw InputError(
          sformat("{}:{}: expected 'key: value' lines in {}\n  A space must follow each colon.",
                  path_, mapping.Mark().line + 1, what));
    }
    count_work(depth);
    Entries own;
    Entries merged;
    for (const auto& pair : mapping) {
      count_work(depth);
      std::string name = lower(pair.first.Scalar().substr(0, 256));
      std::replace(name.begin(), name.end(), '-', '_');
      if (name != "<<") {
        own.erase(name);  // Assigning to a YAML::Node would change what it refers to.
        own.emplace(name, Entry{pair.first.Mark().line + 1, pair.second});
      } else if (pair.second.IsSequence()) {
        for (const auto& base : pair.second) merged.merge(entries(base, what, depth + 1));
      } else {
        merged.merge(entries(pair.second, what, depth + 1));
      }
    }
    own.merge(merged);
    return own;
  }

  void count_work(int depth) {
    if (++work_ <= kMostKeys && depth <= kDeepestMerge) return;
    throw InputError(sformat("{}: its aliases stand for too many keys", path_));
  }

  [[nodiscard]] std::string place(const Entry& entry, std::string_view key) const {
    return sformat("{}:{}: {}", path_, entry.line, key);
  }

  [[nodiscard]] std::string scalar(const Entry& entry, std::string_view key) const {
    if (entry.value.IsScalar() && entry.value.Scalar().find('\0') == std::string::npos) {
      return entry.value.Scalar();
    }
    throw InputError(sformat("{}: expected a single value", place(entry, key)));
  }

  void skip(const Entry& entry, const std::string& key) {
    if (config_.warnings.size() == kMostWarnings) return;
    std::optional<std::string> meant = closest(key, keys_);
    if (!meant) meant = closest(key, sections_);
    if (!meant) meant = closest(key, {"controller"});
    for (const std::string& known : keys_) {
      // The right key in the wrong section, or in none.
      if (!meant && known.ends_with("." + key.substr(key.find('.') + 1))) meant = known;
    }
    config_.warnings.push_back(sformat("{}:{}: the unknown key {} is ignored{}", path_, entry.line,
                                       in_quotes(key),
                                       meant ? sformat("; did you mean {}?", *meant) : ""));
  }

  const std::string& path_;
  /// In the order of all_tunables().
  std::vector<std::string> keys_;
  std::vector<std::string> sections_;
  Config config_;
  int work_ = 0;
};

std::string hint_for_line(std::string_view text, int index) {
  for (; index > 0; --index) text.remove_prefix(std::min(text.find('\n'), text.size() - 1) + 1);
  const std::string_view line = text.substr(0, text.find('\n'));
  if (line.substr(0, line.find_first_not_of(" \t")).find('\t') != std::string_view::npos) {
    return "\n  Indent with spaces, not tabs.";
  }
  return line.empty() ? "" : sformat("\n  The line reads {}.", in_quotes(line));
}

}  // namespace

Config read_config_file(const std::string& path) {
  const std::string text = read_text_file(path, "config file", kLargestFile);
  try {
    return ConfigReader(path).read(YAML::Load(text));
  } catch (const YAML::DeepRecursion& error) {
    throw InputError(sformat("{}:{}: nested too deeply", path, error.mark.line + 1));
  } catch (const YAML::Exception& error) {
    throw InputError(sformat("{}:{}: not valid YAML: {}{}", path, error.mark.line + 1, error.msg,
                             hint_for_line(text, error.mark.line)));
  }
}

}  // namespace hvdrun::cli
