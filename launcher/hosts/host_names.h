#pragma once

#include <map>
#include <string>
#include <vector>

#include "discovery/hostfile/host.h"

namespace hvdrun::launcher {

/// A list of hosts that changes, with one lasting name for each machine. No I/O.
class HostNames {
 public:
  void list(const std::vector<discovery::Host>& hosts);

  /// `alias` has led to the machine `identity`, which goes by `name`. For as long as `alias` is
  /// listed, its slots count for `name`, whether that is listed or not.
  void fold(const std::string& alias, const std::string& name, const std::string& identity);
  /// `name` has led to the machine `identity`. If that is not the machine that its aliases led to,
  /// they become hosts again, and the result is true.
  bool confirm(const std::string& name, const std::string& identity);

  /// In the order listed.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] bool comes_before(const std::string& name, const std::string& other) const;
  /// With the slots of its aliases; null if it is not listed.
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
