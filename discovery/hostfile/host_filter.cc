#include "discovery/hostfile/host_filter.h"

#include <fnmatch.h>

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "discovery/hostfile/host_range.h"
#include "discovery/hostfile/host_word.h"

namespace hvdrun::discovery {
namespace {

constexpr int kMostGpus = 1024;

struct Selector {
  std::string text;
  /// In lower case. Empty if `text` is a pattern.
  std::set<std::string> names;
  std::vector<int> gpus;

  [[nodiscard]] bool matches(const Host& host) const {
    if (names.empty()) return fnmatch(text.c_str(), host.name.c_str(), FNM_CASEFOLD) == 0;
    return names.contains(lower(host.name));
  }
};

void add_gpus(Selector& selector, std::string_view text) {
  const auto indices = parse_index_list(text, kMostGpus);
  if (!indices) {
    throw InputError(
        sformat("{} is not a list of GPUs\n  Write it as in node1:0,2-3.", in_quotes(text)));
  }
  selector.gpus.insert(selector.gpus.end(), indices->begin(), indices->end());
}

std::vector<Selector> parse_selection(std::string_view selection, std::string_view flag) try {
  std::vector<Selector> selectors;
  size_t names = 0;
  for (const std::string_view piece : split_outside_brackets(selection, ",@")) {
    const bool numeric = piece.find_first_not_of("0123456789-") == std::string_view::npos;
    if (numeric && (selectors.empty() || selectors.back().gpus.empty())) {
      throw InputError(sformat("{0} is not a host\n  For GPUs on every host, write '*:{1}'.",
                               in_quotes(piece), piece.substr(0, 20)));
    }
    if (numeric) {
      add_gpus(selectors.back(), piece);
      continue;
    }
    const HostWord word = split_host_word(piece);
    Selector& selector = selectors.emplace_back();
    selector.text = word.names;
    if (word.names.find_first_of("*?") == std::string_view::npos) {
      for (const std::string& name : host_names(word.names)) selector.names.insert(lower(name));
    }
    names += selector.names.size();
    if (names > kMaxHosts) throw InputError(sformat("more than {} hosts", kMaxHosts));
    if (word.tail) add_gpus(selector, *word.tail);
  }
  if (selectors.empty()) throw InputError("no host is named");
  return selectors;
} catch (const InputError& error) {
  throw InputError(sformat("{}: {}", flag, error.what()));
}

/// Empty if the selector matches a host.
std::string mismatch(const Selector& selector, const HostList& list, std::string_view flag) {
  std::vector<std::string> names;
  for (const Host& host : list.hosts) {
    if (selector.matches(host)) return "";
    names.push_back(host.name);
  }
  const auto meant = closest(selector.text, names);
  return sformat("{}: {} is not among the hosts of {}{}", flag, in_quotes(selector.text),
                 list.source, meant ? sformat("\n  Did you mean {}?", *meant) : "");
}

struct Choice {
  bool whole = false;
  std::vector<int> gpus;
};

Choice choose(const Host& host, const std::vector<Selector>& selectors) {
  Choice choice;
  for (const Selector& selector : selectors) {
    if (!selector.matches(host)) continue;
    choice.whole |= selector.gpus.empty();
    choice.gpus.insert(choice.gpus.end(), selector.gpus.begin(), selector.gpus.end());
  }
  return choice;
}

}  // namespace

void include_hosts(HostList& list, std::string_view selection) {
  const std::vector<Selector> selectors = parse_selection(selection, "--include");
  for (const Selector& selector : selectors) {
    const std::string problem = mismatch(selector, list, "--include");
    if (!problem.empty()) throw InputError(problem);
  }
  std::vector<Host> kept;
  for (Host& host : list.hosts) {
    Choice choice = choose(host, selectors);
    if (!choice.whole && choice.gpus.empty()) continue;
    host.only_gpus = std::move(choice.gpus);
    kept.push_back(std::move(host));
  }
  list.hosts = std::move(kept);
}

void exclude_hosts(HostList& list, std::string_view selection) {
  const std::vector<Selector> selectors = parse_selection(selection, "--exclude");
  for (const Selector& selector : selectors) {
    std::string problem = mismatch(selector, list, "--exclude");
    if (!problem.empty()) list.warnings.push_back(std::move(problem));
  }
  std::vector<Host> kept;
  for (Host& host : list.hosts) {
    Choice choice = choose(host, selectors);
    if (choice.whole) continue;
    host.excluded_gpus = std::move(choice.gpus);
    kept.push_back(std::move(host));
  }
  if (kept.empty()) throw InputError(sformat("--exclude leaves no host of {}", list.source));
  list.hosts = std::move(kept);
}

}  // namespace hvdrun::discovery
