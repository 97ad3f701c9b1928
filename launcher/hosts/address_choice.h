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

  enum class Calls {
    kAmongAll,
    kWithTheFirst,  ///< The first host and each other host try each other.
  };

  /// Throws InputError if the filter leaves a host no address.
  AddressChoice(const std::vector<Host>& hosts, const InterfaceFilter& filter,
                Calls calls = Calls::kAmongAll);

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

  /// The names of each caller and host that are in the way of a choice.
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> blocked_pairs() const;
  /// The same in lines to read. `ports` gives each host's listener.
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
