#pragma once

#include <map>
#include <string>
#include <vector>

#include "discovery/hostfile/host.h"

namespace hvdrun::launcher {

/// A changing host list that keeps one stable name for each machine. No I/O.
class HostNames {
 public:
  void list(const std::vector<discovery::Host>& hosts);

  /// Records that `alias` turned out to be the machine `identity`, which is known as `name`. While
  /// `alias` is listed, its slots count for `name`, even if `name` is not listed.
  void fold(const std::string& alias, const std::string& name, const std::string& identity);
  /// Records that `name` turned out to be the machine `identity`. Aliases of `name` that were
  /// recorded for another machine become separate hosts again. Returns whether there were any.
  bool confirm(const std::string& name, const std::string& identity);

  /// In the order listed.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] bool comes_before(const std::string& name, const std::string& other) const;
  /// The host, including the slots of its aliases. Null if `name` is not listed.
  [[nodiscard]] const discovery::Host* find(const std::string& name) const;

 private:
  struct Alias {
    std::string name;
    std::string identity;
  };

  void merge();

  /// One listed name can lead to several machines, through different ports.
  std::map<std::string, std::vector<std::optional<int>>> ports_;
  std::vector<std::pair<std::string, discovery::Host>> listed_;
  std::map<std::string, Alias> aliases_;
  std::vector<std::string> names_;
  std::map<std::string, discovery::Host> machines_;
};

/// The name of the `use`th machine that is listed as `name`, counting from 1.
std::string distinct_name(const std::string& name, size_t use);

}  // namespace hvdrun::launcher
