#pragma once

#include <optional>
#include <string>
#include <vector>

namespace hvdrun::discovery {

/// The most hosts, and slots on one host, that any source may give.
inline constexpr int kMaxHosts = 65536;
inline constexpr int kMaxSlots = 65536;

/// One host as the user or a scheduler listed it.
struct Host {
  /// A name or an address; IPv6 has no brackets. It never starts with '-' and holds only letters,
  /// digits and "._-:%".
  std::string name;
  /// Absent: one slot per usable GPU, or `slots_without_gpus` if the host has no GPU.
  std::optional<int> slots;
  /// For SSH. They win over the job's settings and over ssh_config.
  std::optional<std::string> user;
  std::optional<int> port;
  /// Indices among the GPUs that the probe finds. An empty `only_gpus` means all of them.
  std::vector<int> only_gpus;
  std::vector<int> excluded_gpus;
  /// A scheduler that counts CPUs puts its count here, since GPUs are a better guide to ranks.
  int slots_without_gpus = 1;

  bool operator==(const Host&) const = default;
};

/// Whether ranks on this host must be held to usable_gpus().
bool restricts_gpus(const Host& host);

/// The indices that ranks may use, ascending. Throws InputError if the user named a missing GPU.
std::vector<int> usable_gpus(const Host& host, int gpus_found);

/// The number of slots once the host is probed: the listed count, or else one per usable GPU, or
/// `slots_without_gpus`. A host with restricted GPUs has at most one slot per usable GPU.
int slot_count(const Host& host, int gpus_found);

/// Folds a second mention of the same machine into the first. Counts add up; beside a count, a
/// mention without one adds nothing.
void merge_into(Host& first, const Host& second);

}  // namespace hvdrun::discovery
