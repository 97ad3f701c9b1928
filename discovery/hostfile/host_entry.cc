#include "discovery/hostfile/host_entry.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "discovery/hostfile/host_range.h"
#include "discovery/hostfile/host_word.h"

namespace hvdrun::discovery {
namespace {

/// Splits at blanks, except those around '=' and the ':' before a count, and those after a comma.
std::vector<std::string> words_of(std::string_view text) {
  std::vector<std::string> words;
  for (const std::string_view piece : split_outside_brackets(text, " \t")) {
    const auto continues = [&](const std::string& last) {
      return piece.starts_with('=') || last.ends_with('=') || piece.starts_with(':') ||
             (last.ends_with(':') && !last.ends_with("::")) ||
             (words.size() == 1 && last.ends_with(',') &&
              piece.find('=') == std::string_view::npos);
    };
    if (words.empty() || !continues(words.back())) words.emplace_back();
    words.back() += piece;
  }
  return words;
}

std::string_view unquoted(std::string_view text) {
  const bool in_quotes =
      text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
  return in_quotes ? text.substr(1, text.size() - 2) : text;
}

int number(std::string_view text, std::string_view what, int least, int most) {
  const auto value = typed_integer(text);
  if (value && *value >= least && *value <= most) return static_cast<int>(*value);
  throw InputError(sformat("{} is not a {}\n  Give a whole number from {} to {}.", in_quotes(text),
                           what, least, most));
}

int slot_number(std::string_view text) { return number(text, "slot count", 0, kMaxSlots); }

template <typename T>
void set_once(std::optional<T>& field, T value, std::string_view what) {
  if (field) {
    throw InputError(
        sformat("the {} is given twice\n  Keep one, and list one host on each line.", what));
  }
  field = std::move(value);
}

bool is_count_key(std::string_view key) {
  return key == "slots" || key == "slot" || key == "count" || key == "cpu" || key == "cpus";
}

bool is_cap_key(std::string_view key) {
  return (key.starts_with("max_") && is_count_key(key.substr(4))) ||
         (key.ends_with("_max") && is_count_key(key.substr(0, key.size() - 4)));
}

/// Unknown keys and free text after the slot count are skipped. A setting or a host must not be
/// skipped with them because a character that the user cannot see is attached to it.
void check_visible(std::string_view word) {
  const std::string_view key = word.substr(0, word.find('='));
  const bool is_setting = key != word || contains(word, ":");
  if (!is_setting || std::ranges::all_of(key, [](char c) { return c >= ' ' && c <= '~'; })) return;
  throw InputError(sformat("{} has an invisible or non-ASCII character\n  Type the line again.",
                           in_quotes(word)));
}

/// Applies the words of an entry to one of its comma-separated names.
class EntryReader {
 public:
  EntryReader(std::string_view first_word, std::vector<std::string>& warnings)
      : word_(split_host_word(first_word)), warnings_(warnings) {
    names_ = host_names(word_.names);
    shared_.user = word_.user;
    if (word_.tail) read_tail(*word_.tail);
  }

  void read(const std::vector<std::string>& words) {
    for (size_t i = 1; i < words.size(); ++i) {
      check_visible(words[i]);
      const size_t equals = words[i].find('=');
      if (equals != std::string_view::npos) {
        read_key(words[i].substr(0, equals),
                 unquoted(std::string_view(words[i]).substr(equals + 1)));
      } else if (i == 1 && is_digits(words[i])) {
        set_once(shared_.slots, slot_number(words[i]), "slot count");
        // Grid Engine follows the count with queue@host and a processor range.
        if (words.size() == 4 && words[2].find('@') != std::string_view::npos) return;
      } else {
        read_stray(words[i]);
      }
    }
    if (cap_ && shared_.slots > cap_) {
      throw InputError(sformat("{} slots are more than the maximum of {}\n  Change one of the two.",
                               *shared_.slots, *cap_));
    }
    if (!shared_.slots) shared_.slots = cap_;
  }

  void add_to(std::vector<Host>& hosts) {
    for (std::string& name : names_) hosts.emplace_back(shared_).name = std::move(name);
  }

 private:
  void read_tail(std::string_view tail) {
    check_visible(tail);
    const size_t colon = tail.find(':');
    shared_.slots = slot_number(tail.substr(0, colon));
    if (colon == std::string_view::npos) {
      if (*shared_.slots < 1024) return;
      warnings_.push_back(
          sformat("':{0}' means {0} slots; an SSH port is written port={0}", *shared_.slots));
    } else if (is_digits(tail.substr(colon + 1))) {
      throw InputError(
          sformat("{} has two numbers\n  With an SSH port, write: {} slots=4 port=2222",
                  in_quotes(sformat("{}:{}", word_.names, tail)), names_.front()));
    } else {
      warnings_.emplace_back(
          "an interface after the slot count is ignored; see --network-interface");
    }
  }

  void read_key(const std::string& spelling, std::string_view value) {
    std::string key = lower(spelling);
    std::replace(key.begin(), key.end(), '-', '_');
    if (is_count_key(key)) {
      set_once(shared_.slots, slot_number(value), "slot count");
    } else if (is_cap_key(key)) {
      set_once(cap_, slot_number(value), "maximum");
    } else if (key == "port") {
      set_once(shared_.port, number(value, "port", 1, 65535), "port");
    } else if (key == "user" || key == "username") {
      set_once(shared_.user, checked_user(value), "user");
    } else if (key == "binding") {
      warnings_.emplace_back("binding= is ignored; see --cpu-bind");
    } else if (key == "ifhn") {
      warnings_.emplace_back("ifhn= is ignored; see --network-interface");
    } else if (const auto meant =
                   closest(key, {"slots", "max_slots", "port", "user", "username"})) {
      throw InputError(sformat("unknown key {}\n  Did you mean {}=?", in_quotes(spelling), *meant));
    } else if (shared_.slots) {
      warnings_.push_back(sformat("the unknown key {} is ignored", in_quotes(spelling)));
    } else {
      throw InputError(sformat("unknown key {}\n  The keys are slots, max_slots, user and port.",
                               in_quotes(spelling)));
    }
  }

  /// DeepSpeed allows any text after the slot count. Text that may be a host or a setting is
  /// refused.
  void read_stray(const std::string& word) {
    const std::string key = lower(word.substr(0, word.find(':')));
    if (is_count_key(key) || is_cap_key(key) || key == "port" || key == "user") {
      throw InputError(sformat("{} lacks an '='\n  Write it as in: {} slots=4 port=22 user=alice",
                               in_quotes(word), names_.front()));
    }
    if (!shared_.slots || is_digits(word.substr(word.rfind(':') + 1))) {
      throw InputError(sformat(
          "unexpected {} after {}\n  List hosts one to a line or between commas; a comment starts "
          "with '#'.",
          in_quotes(word), in_quotes(word_.names)));
    }
    if (!std::exchange(saw_stray_, true)) {
      warnings_.push_back(sformat("the text from {} on is ignored", in_quotes(word)));
    }
  }

  HostWord word_;
  std::vector<std::string>& warnings_;
  std::vector<std::string> names_;
  Host shared_;
  std::optional<int> cap_;
  bool saw_stray_ = false;
};

}  // namespace

HostEntry parse_host_entry(std::string_view text) {
  HostEntry entry;
  text = trim(text);
  entry.excludes = text.starts_with('^');
  const std::vector<std::string> words = words_of(text.substr(entry.excludes ? 1 : 0));
  if (words.empty() || words[0].find('=') != std::string_view::npos) {
    throw InputError(
        sformat("{} does not start with a host\n  Write it as in: node1 slots=4", in_quotes(text)));
  }
  if (words.size() > 64) {
    throw InputError(
        sformat("{} has too many words\n  List one host on each line.", in_quotes(text)));
  }
  for (const std::string_view names : split_outside_brackets(words[0], ",")) {
    EntryReader reader(unquoted(names), entry.warnings);
    reader.read(words);
    reader.add_to(entry.hosts);
    if (entry.hosts.size() > kMaxHosts) throw InputError(sformat("more than {} hosts", kMaxHosts));
  }
  return entry;
}

}  // namespace hvdrun::discovery
