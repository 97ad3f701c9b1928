#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace hvdrun::discovery {

/// Upper limits on the number of hosts, and of slots per host, in any host list.
inline constexpr int kMaxHosts = 65536;
inline constexpr int kMaxSlots = 65536;

/// How to derive a host's slots from its probed devices when no slot count is listed.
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
  /// If this is unset, `slot_rule` decides the count.
  std::optional<int> slots;
  /// The SSH user and port. They override the job's settings and ssh_config.
  std::optional<std::string> user;
  std::optional<int> port;
  /// Indices among the GPUs that the probe finds. An empty `only_gpus` means all of them.
  std::vector<int> only_gpus;
  std::vector<int> excluded_gpus;
  /// The slot count under SlotRule::kDefault if the host has no GPU. A scheduler that counts CPUs
  /// puts its count here instead of in `slots`, so that a host with GPUs gets one slot per GPU.
  int slots_without_gpus = 1;
  SlotRule slot_rule = SlotRule::kDefault;
  /// The --role given to the copy of hvdrun on this host. If it is empty, the job's role applies.
  std::string role;

  bool operator==(const Host&) const = default;
};

/// Whether ranks on this host must be restricted to usable_gpus().
bool restricts_gpus(const Host& host);

/// The indices that ranks may use, ascending. Throws InputError if the user named a missing GPU.
std::vector<int> usable_gpus(const Host& host, int gpus_found);

/// The number of slots once the host is probed: the listed count, or else what its rule gives. A
/// host with restricted GPUs has at most one slot per usable GPU. Throws InputError.
int slot_count(const Host& host, int gpus_found, int cpus_found = 1);

/// Replaces the host's slot count and rule. A host listed with 0 slots is unchanged, and stays
/// unused.
void set_ranks(Host& host, const RanksPerHost& ranks);

/// Merges a second entry for the same machine into the first. Slot counts are added, and if only
/// one entry has a count, that count is used.
void merge_into(Host& first, const Host& second);

}  // namespace hvdrun::discovery
