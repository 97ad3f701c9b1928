#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launcher/hosts/interface_filter.h"

namespace hvdrun::launcher {

/// Picks one address per host, which all of the hosts that try it can reach. Results in, choice
/// out; no I/O.
class AddressChoice {
 public:
  using Interface = device_probe::Interface;

  struct Host {
    std::string name;
    std::vector<Interface> interfaces;
  };

  /// A host is tried by all others, or by this many of them, so the work grows linearly.
  static constexpr int kMaxCallers = 32;
  static constexpr size_t kMaxCandidates = 12;

  /// Throws InputError if the filter leaves a host no address.
  AddressChoice(const std::vector<Host>& hosts, const InterfaceFilter& filter);

  /// The addresses worth trying, best first.
  [[nodiscard]] std::vector<Interface> candidates(int host) const;
  /// The hosts that must try them.
  [[nodiscard]] std::vector<int> callers(int host) const;

  /// `error` is empty if the caller reached the host there.
  void record(int caller, int host, int candidate, const std::string& error);

  /// Whether a better address that has not answered yet is still waited for.
  enum class Patience { kWait, kSettle };
  /// An address for each host, all of one family, as Gloo needs; or nothing yet.
  [[nodiscard]] std::optional<std::vector<Interface>> choice(Patience patience) const;
  /// The best address at which the host has been reached, whatever the other hosts have.
  [[nodiscard]] std::optional<Interface> reached(int host) const;
  [[nodiscard]] bool all_answered() const { return open_candidates_ == 0; }

  /// A line for each pair that is in the way of a choice. `ports` gives each host's listener.
  [[nodiscard]] std::vector<std::string> blocked_pairs(const std::vector<int>& ports) const;

 private:
  struct Candidate {
    Interface interface;
    std::map<int, std::string> answers;  ///< By caller.
    int failures = 0;
  };

  [[nodiscard]] int caller_count() const;
  [[nodiscard]] bool confirmed(const Candidate& candidate) const;

  std::vector<std::string> names_;
  std::vector<std::vector<Candidate>> candidates_;
  size_t open_candidates_ = 0;
};

}  // namespace hvdrun::launcher
