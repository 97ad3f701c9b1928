#include "discovery/hostfile/host_list.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/text_file.h"
#include "base/typed_text.h"
#include "discovery/hostfile/host_entry.h"
#include "discovery/hostfile/host_range.h"
#include "discovery/plan/rank_plan.h"

namespace hvdrun::discovery {
namespace {

constexpr size_t kLargestHostfile = size_t{16} << 20;
constexpr size_t kLongestLine = size_t{64} << 10;
constexpr size_t kMostWarnings = 10;

/// Invisible characters in hosts pasted from a web page or a document, each with its replacement.
/// Any other such character is refused where a name or a number is expected.
constexpr std::pair<const char*, const char*> kInvisible[] = {
    {"\ufeff", ""},   {"\u200b", ""},   {"\u200e", ""},  {"\u2060", ""},     {"\x1a", ""},
    {"\u00a0", " "},  {"\u202f", " "},  {"\u2009", " "}, {"\u3000", " "},    {"\f", " "},
    {"\u2028", "\n"}, {"\u2029", "\n"}, {"\v", "\n"},    {"\xc2\x85", "\n"},
};

std::string visible_text(std::string_view bytes, std::string_view source) {
  std::string text = decode_text_file(bytes, source);
  for (const auto& [character, seen] : kInvisible) boost::replace_all(text, character, seen);
  return text;
}

/// Removes "#", "//" and "/* */" comments, and keeps the line numbers.
std::string without_comments(std::string_view text, std::string_view source) {
  std::string result;
  while (!text.empty()) {
    // The slashes of a URL start no comment: "ssh://node1" must not pass as "ssh:".
    if (text[0] == '#' || (text.starts_with("//") && !result.ends_with(':'))) {
      text.remove_prefix(std::min(text.find('\n'), text.size()));
    } else if (text.starts_with("/*")) {
      const size_t end = text.find("*/", 2);
      if (end == std::string_view::npos) {
        throw InputError(sformat("{}:{}: the comment never ends\n  Close it with */.", source,
                                 std::count(result.begin(), result.end(), '\n') + 1));
      }
      result += ' ';
      result.append(std::count(text.begin(), text.begin() + end, '\n'), '\n');
      text.remove_prefix(end + 2);
    } else {
      result += text[0];
      text.remove_prefix(1);
    }
  }
  return result;
}

/// Splits a line at commas, as for -H, unless they may be part of a value: after a key, as in
/// "binding=user:0,1", or in Grid Engine's "node1 4 all.q@node1 0,0:0,1".
std::vector<std::string_view> entries_of(std::string_view line) {
  const std::vector<std::string_view> words = split(line);
  const bool has_values =
      line.find('=') != std::string_view::npos || (words.size() == 4 && is_digits(words[1]));
  return split_outside_brackets(line, has_values ? "" : ",");
}

enum class Repeats { kAddUp, kCountOnce };

HostListBuilder read_lines(std::string_view bytes, const std::string& source, Repeats repeats) {
  HostListBuilder builder(source);
  const std::string bare = without_comments(visible_text(bytes, source), source);
  std::set<std::string_view> seen;
  size_t number = 0;
  for (size_t start = 0; start < bare.size();) {
    const std::string_view line =
        std::string_view(bare).substr(start, bare.find('\n', start) - start);
    start += line.size() + 1;
    ++number;
    if (line.size() > kLongestLine) {
      throw InputError(
          sformat("{}:{}: the line is too long\n  List one host on each line.", source, number));
    }
    if (repeats == Repeats::kCountOnce && !seen.insert(trim(line)).second) continue;
    for (const std::string_view entry : entries_of(line)) {
      builder.add(entry, sformat("{}:{}", source, number));
    }
  }
  return builder;
}

}  // namespace

void HostListBuilder::add(std::string_view entry, std::string_view place) {
  try {
    HostEntry parsed = parse_host_entry(entry);
    mentions_ += parsed.hosts.size();
    if (mentions_ > kMaxRanks) throw InputError(sformat("more than {} entries", kMaxRanks));
    for (Host& host : parsed.hosts) {
      if (parsed.excludes) {
        excluded_.insert(lower(host.name));
      } else {
        add(std::move(host));
      }
    }
    for (const std::string& warning : parsed.warnings) {
      if (warned_.size() < kMostWarnings && warned_.insert(warning).second) {
        list_.warnings.push_back(sformat("{}: {}", place, warning));
      }
    }
  } catch (const InputError& error) {
    throw InputError(sformat("{}: {}", place, error.what()));
  }
}

void HostListBuilder::add(Host host) {
  const auto [position, is_new] =
      positions_.try_emplace({lower(host.name), host.port.value_or(0)}, list_.hosts.size());
  if (is_new) {
    if (list_.hosts.size() == kMaxHosts) throw InputError(sformat("more than {} hosts", kMaxHosts));
    list_.hosts.push_back(std::move(host));
    return;
  }
  Host& first = list_.hosts[position->second];
  if (first.user && host.user && first.user != host.user) {
    throw InputError(sformat("{} is listed for both {} and {}\n  Use one user on each host.",
                             host.name, *first.user, *host.user));
  }
  first.slots = first.slots.value_or(1);
  host.slots = host.slots.value_or(1);
  if (*first.slots + *host.slots > kMaxSlots) {
    throw InputError(sformat("{} has more than {} slots in all", host.name, kMaxSlots));
  }
  merge_into(first, host);
}

HostList HostListBuilder::finish_even_if_empty() && {
  std::erase_if(list_.hosts,
                [&](const Host& host) { return excluded_.contains(lower(host.name)); });
  return std::move(list_);
}

HostList HostListBuilder::finish() && {
  HostList list = std::move(*this).finish_even_if_empty();
  if (list.hosts.empty()) {
    throw InputError(
        sformat("{} lists no hosts\n  Name at least one, as in: node1:4", list.source));
  }
  return list;
}

HostList parse_host_list(std::string_view text, const std::string& source) {
  HostListBuilder builder(source);
  const std::string plain = visible_text(text, source);
  for (const std::string_view entry : split_outside_brackets(plain, ",\n")) {
    builder.add(entry, source);
  }
  return std::move(builder).finish();
}

HostList parse_hostfile(std::string_view bytes, const std::string& source) {
  return read_lines(bytes, source, Repeats::kAddUp).finish();
}

HostList parse_discovered_hosts(std::string_view bytes, const std::string& source) {
  return read_lines(bytes, source, Repeats::kCountOnce).finish_even_if_empty();
}

HostList read_hostfile(const std::string& path) {
  return parse_hostfile(read_input_file(path, "hostfile", kLargestHostfile), path);
}

}  // namespace hvdrun::discovery
