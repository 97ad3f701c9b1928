#include "cli/options/config_file.h"

#include <yaml-cpp/depthguard.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/text_file.h"
#include "base/typed_text.h"

namespace hvdrun::cli {
namespace {

constexpr size_t kLargestFile = size_t{1} << 20;
constexpr size_t kMostWarnings = 10;
/// Aliases can make a small file stand for billions of keys, or for a loop.
constexpr int kMostKeys = 200000;
constexpr int kDeepestMerge = 32;

bool is_visible_ascii(char c) { return c > ' ' && c <= '~'; }

class ConfigReader {
 public:
  ConfigReader(const std::string& path, const ConfigKeys& keys) : path_(path), keys_(keys) {
    for (const auto& entry : keys) {
      const std::string& key = names_.emplace_back(entry.first);
      if (contains(key, ".")) sections_.push_back(key.substr(0, key.find('.')));
    }
  }

  std::vector<std::string> read(const YAML::Node& root) && {
    if (root.IsNull()) throw InputError(sformat("the config file {} is empty", path_));
    for (const auto& [name, entry] : entries(root, "the file")) {
      if (entry.value.IsNull()) continue;
      if (std::ranges::count(sections_, name) > 0) {
        read_section(name, entry.value);
      } else {
        read_key(name, entry);
      }
    }
    return std::move(warnings_);
  }

 private:
  struct Entry {
    int line;
    YAML::Node value;
  };
  using Entries = std::map<std::string, Entry>;

  void read_section(const std::string& section, const YAML::Node& node) {
    const Entries found = entries(node, section);
    // As in horovodrun, this section turns the check on unless it says otherwise.
    if (section == "stall_check" && !found.empty()) {
      keys_.at("stall_check.enabled")({"true", section, true});
    }
    for (const auto& [name, entry] : found) read_key(sformat("{}.{}", section, name), entry);
  }

  void read_key(const std::string& key, const Entry& entry) {
    if (!keys_.contains(key)) return skip(entry, key);
    if (entry.value.IsNull()) return;
    const std::string place = sformat("{}:{}: {}", path_, entry.line, key);
    if (!entry.value.IsScalar() || entry.value.Scalar().find('\0') != std::string::npos) {
      throw InputError(sformat("{}: expected a single value", place));
    }
    keys_.at(key)({entry.value.Scalar(), place, true});
  }

  /// As PyYAML reads a mapping: the last of a repeated key wins, and "<<" supplies defaults.
  Entries entries(const YAML::Node& mapping, std::string_view what, int depth = 0) {
    if (!mapping.IsMap()) {
      throw InputError(
          sformat("{}:{}: expected 'key: value' lines in {}\n  A space must follow each colon, and "
                  "a no-break space will not do.",
                  path_, mapping.Mark().line + 1, what));
    }
    count_work(depth);
    Entries own;
    Entries merged;
    for (const auto& pair : mapping) {
      count_work(depth);
      std::string name = lower(pair.first.Scalar().substr(0, 256));
      std::replace(name.begin(), name.end(), '-', '_');
      check_visible(name, pair.first.Mark().line + 1);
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

  /// Text that was pasted from a web page may be indented with no-break spaces, which YAML takes as
  /// part of the key. The key looks right, so skipping it as unknown would mislead.
  void check_visible(const std::string& name, int line) const {
    std::string visible = name;
    std::erase_if(visible, std::not_fn(is_visible_ascii));
    const auto is_meant = [&](const std::string& key) {
      return contains("." + key + ".", "." + visible + ".");
    };
    if (visible == name || std::ranges::none_of(names_, is_meant)) return;
    throw InputError(
        sformat("{}:{}: the key {} has a no-break space or another stray character\n  Type the "
                "line again, and indent with ordinary spaces.",
                path_, line, in_quotes(name)));
  }

  void skip(const Entry& entry, const std::string& key) {
    if (warnings_.size() == kMostWarnings) return;
    std::optional<std::string> meant = closest(key, names_);
    if (!meant) meant = closest(key, sections_);
    for (const std::string& known : names_) {
      // The right key in the wrong section, or in none.
      if (!meant && known.ends_with("." + key.substr(key.find('.') + 1))) meant = known;
    }
    warnings_.push_back(sformat("{}:{}: the unknown key {} is ignored{}", path_, entry.line,
                                in_quotes(key),
                                meant ? sformat("; did you mean {}?", *meant) : ""));
  }

  const std::string& path_;
  const ConfigKeys& keys_;
  std::vector<std::string> names_;
  std::vector<std::string> sections_;
  std::vector<std::string> warnings_;
  int work_ = 0;
};

std::string hint_for_line(std::string_view text, int index) {
  // The YAML parser continues past this mistake, so its error names a later line.
  if (const size_t at = text.find(":\u00a0"); at != std::string_view::npos) {
    return sformat("\n  Line {} has a no-break space after a colon, where YAML needs a plain one.",
                   1 + std::ranges::count(text.substr(0, at), '\n'));
  }
  for (; index > 0; --index) text.remove_prefix(std::min(text.find('\n'), text.size() - 1) + 1);
  const std::string_view line = text.substr(0, text.find('\n'));
  if (line.substr(0, line.find_first_not_of(" \t")).find('\t') != std::string_view::npos) {
    return "\n  Indent with spaces, not tabs.";
  }
  return line.empty() ? "" : sformat("\n  The line reads {}.", in_quotes(line));
}

}  // namespace

std::vector<std::string> apply_config_file(const std::string& path, const ConfigKeys& keys) {
  const std::string bytes = read_input_file(path, "config file", kLargestFile);
  // YAML allows UTF-16, which yaml-cpp decodes. It does not validate UTF-8 or handle a lone CR.
  const bool is_utf16 = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
  const std::string text = is_utf16 ? bytes : decode_text_file(bytes, path);
  try {
    return ConfigReader(path, keys).read(YAML::Load(text));
  } catch (const YAML::DeepRecursion& error) {
    throw InputError(sformat("{}:{}: nested too deeply", path, error.mark.line + 1));
  } catch (const YAML::Exception& error) {
    throw InputError(sformat("{}:{}: not valid YAML: {}{}", path, error.mark.line + 1, error.msg,
                             is_utf16 ? "" : hint_for_line(text, error.mark.line)));
  }
}

}  // namespace hvdrun::cli
