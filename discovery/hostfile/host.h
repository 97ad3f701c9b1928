#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace hvdrun::discovery {

/// The most hosts, and slots on one host, that any source may give.
inline constexpr int kMaxHosts = 65536;
inline constexpr int kMaxSlots = 65536;

/// How the probe's findings become slots on a host that has no count.
enum class SlotRule : uint8_t {
  kDefault,     ///< One per usable GPU, or else Host::slots_without_gpus.
  kGpus,        ///< One per usable GPU. A host without any is an error.
  kCpus,        ///< One per usable CPU.
  kGpusOrCpus,  ///< One per usable GPU, or else one per usable CPU.
};

/// The value of --nproc-per-node: a count, or else a rule.
struct RanksPerHost {
  std::optional<int> count;
  SlotRule rule = SlotRule::kDefault;
};

/// One host as the user or a scheduler listed it.
struct Host {
  /// A name or an address; IPv6 has no brackets. It never starts with '-' and holds only letters,
  /// digits and "._-:%".
  std::string name;
  /// Absent: `slot_rule` decides.
  std::optional<int> slots;
  /// For SSH. They win over the job's settings and over ssh_config.
  std::optional<std::string> user;
  std::optional<int> port;
  /// Indices among the GPUs that the probe finds. An empty `only_gpus` means all of them.
  std::vector<int> only_gpus;
  std::vector<int> excluded_gpus;
  /// A scheduler that counts CPUs puts its count here, since GPUs are a better guide to ranks.
  int slots_without_gpus = 1;
  SlotRule slot_rule = SlotRule::kDefault;
  /// The --role of the copy of hvdrun on this host. Empty for the job's.
  std::string role;

  bool operator==(const Host&) const = default;
};

/// Whether ranks on this host must be held to usable_gpus().
bool restricts_gpus(const Host& host);

/// The indices that ranks may use, ascending. Throws InputError if the user named a missing GPU.
std::vector<int> usable_gpus(const Host& host, int gpus_found);

/// The number of slots once the host is probed: the listed count, or else what its rule gives. A
/// host with restricted GPUs has at most one slot per usable GPU. Throws InputError.
int slot_count(const Host& host, int gpus_found, int cpus_found = 1);

/// Replaces the host's own count, unless that is 0, which leaves the host out.
void set_ranks(Host& host, const RanksPerHost& ranks);

/// Folds a second mention of the same machine into the first. Counts add up; beside a count, a
/// mention without one adds nothing.
void merge_into(Host& first, const Host& second);

}  // namespace hvdrun::discovery
