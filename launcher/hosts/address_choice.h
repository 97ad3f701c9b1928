#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launcher/hosts/interface_filter.h"

namespace hvdrun::launcher {

/// Picks for each host an address that all of its callers can connect to. The owner makes the
/// connections and records the results here. No I/O.
class AddressChoice {
 public:
  using Interface = device_probe::Interface;

  struct Host {
    std::string name;
    std::vector<Interface> interfaces;
  };

  /// The most hosts that test any one host's addresses, so that the work grows linearly.
  static constexpr int kMaxCallers = 32;
  static constexpr size_t kMaxCandidates = 12;

  enum class Calls {
    kAmongAll,
    kWithTheFirst,  ///< The first host and each other host try each other.
  };

  /// Throws InputError if the filter leaves a host no address.
  AddressChoice(const std::vector<Host>& hosts, const InterfaceFilter& filter,
                Calls calls = Calls::kAmongAll);

  /// The addresses worth trying, best first.
  [[nodiscard]] std::vector<Interface> candidates(int host) const;
  /// The hosts that must try to connect to the candidates of `host`.
  [[nodiscard]] std::vector<int> callers(int host) const;

  /// `error` is empty if `caller` connected to that candidate address of `host`.
  void record(int caller, int host, int candidate, const std::string& error);

  /// Whether to keep waiting for a better address that has not answered yet.
  enum class WaitLimit { kWait, kSettle };
  /// An address for each host, all IPv4 or all IPv6, as Gloo requires. Empty if the results so far
  /// allow no such choice.
  [[nodiscard]] std::optional<std::vector<Interface>> choice(WaitLimit wait_limit) const;
  /// The best address at which all callers reached the host, whatever the other hosts' families.
  [[nodiscard]] std::optional<Interface> reached(int host) const;
  [[nodiscard]] bool all_answered() const { return open_candidates_ == 0; }

  /// The names of each (caller, host) pair whose failed connection prevents a choice.
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> blocked_pairs() const;
  /// Describes the blocked pairs for the user. `ports` has each host's listening port.
  [[nodiscard]] std::vector<std::string> describe_blocked(const std::vector<int>& ports) const;

 private:
  struct Candidate {
    Interface interface;
    std::map<int, std::string> answers;  ///< By caller.
    int failures = 0;
    int callers = 0;

    [[nodiscard]] bool confirmed() const { return failures == 0 && std::ssize(answers) == callers; }
    /// Empty if the caller got through.
    [[nodiscard]] std::string error_of(int caller) const;
  };

  [[nodiscard]] const Candidate& most_reached(int host) const;

  Calls calls_;
  std::vector<std::string> names_;
  std::vector<std::vector<Candidate>> candidates_;
  size_t open_candidates_ = 0;
};

}  // namespace hvdrun::launcher
