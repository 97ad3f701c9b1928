#include "launcher/spec/wording.h"

#include <unistd.h>

#include <algorithm>

#include "base/fd.h"
#include "base/format.h"
#include "base/message_file.h"
#include "base/plain_text.h"
#include "base/text.h"

namespace hvdrun::launcher {

void HostFacts::add(const std::string& host, const std::string& fact) {
  for (auto& [known, hosts] : groups_) {
    if (known == fact) return hosts.push_back(host);
  }
  groups_.push_back({fact, {host}});
}

std::vector<std::pair<std::string, std::string>> HostFacts::groups() const {
  std::vector<std::pair<std::string, std::string>> groups;
  groups.reserve(groups_.size());
  for (const auto& [fact, hosts] : groups_) groups.emplace_back(fact, short_list(hosts, 16));
  return groups;
}

std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

void announce(std::string_view message) {
  const std::string line = sformat("hvdrun: {}\n", plain_text(message));
  save_message(line);
  write_all(STDERR_FILENO, line);
}

}  // namespace hvdrun::launcher
