#include "device_probe/system_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <climits>

#include "base/fd.h"
#include "base/text.h"

namespace hvdrun::device_probe {

std::string SystemFiles::text(const std::string& path) const {
  return std::string(trim(read_file(root_ + path).value_or("")));
}

std::vector<std::string> SystemFiles::list(const std::string& folder) const {
  std::vector<std::string> names;
  DIR* directory = opendir((root_ + folder).c_str());
  if (directory == nullptr) return names;
  while (const dirent* entry = readdir(directory)) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  closedir(directory);
  std::sort(names.begin(), names.end(), [](const std::string& a, const std::string& b) {
    return a.size() != b.size() ? a.size() < b.size() : a < b;
  });
  return names;
}

std::string SystemFiles::link_name(const std::string& path) const {
  char buffer[PATH_MAX];
  const ssize_t size = readlink((root_ + path).c_str(), buffer, sizeof buffer);
  if (size <= 0) return "";
  const std::string target(buffer, size);
  return target.substr(target.rfind('/') + 1);
}

int SystemFiles::open_error(const std::string& path) const {
  const Fd fd(open((root_ + path).c_str(), O_RDWR | O_CLOEXEC));
  return fd ? 0 : errno;
}

std::vector<int> parse_cpu_list(std::string_view text) {
  constexpr int kMostCpus = 1 << 16;
  std::vector<int> cpus;
  for (const std::string& range : split_at(text, ',')) {
    const size_t dash = range.find('-');
    const auto first = parse_integer(range.substr(0, dash));
    const auto last = dash == std::string::npos ? first : parse_integer(range.substr(dash + 1));
    if (!first || !last || *last >= kMostCpus) return {};
    for (int64_t cpu = *first; cpu <= *last; ++cpu) cpus.push_back(static_cast<int>(cpu));
  }
  return cpus;
}

std::string format_cpu_list(const std::vector<int>& cpus) {
  std::string text;
  for (size_t first = 0, last = 0; first < cpus.size(); first = ++last) {
    while (last + 1 < cpus.size() && cpus[last + 1] == cpus[last] + 1) ++last;
    text += (text.empty() ? "" : ",") + std::to_string(cpus[first]);
    if (last > first) text += "-" + std::to_string(cpus[last]);
  }
  return text;
}

}  // namespace hvdrun::device_probe
