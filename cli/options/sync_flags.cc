#include "cli/options/sync_flags.h"

#include "launcher/spec/sync_options.h"

namespace hvdrun::cli {

void add_sync_flags(Command& command, launcher::JobSpec& job) {
  using enum Origin;
  static_assert(launcher::kDefaultSyncLimit == 256 << 20, "The help below names it.");
  const Type<uint64_t> size{
      "SIZE", [](const Value& value) { return launcher::read_size(value.place, value.text); }};
  command.start_group("Code");
  command.add(kNew, "--sync", sets(job.sync.enabled, true),
              "Send the current folder to each host that does not share it, and run in that copy. "
              "It obeys .gitignore and .hvdrunignore.");
  command.add(kNew, "--sync-back", each_into(job.sync.back, text("PATH")),
              "At the end, bring back what ranks wrote to this file or folder of their copy. "
              "Nothing is overwritten. Repeatable.");
  command.add(kNew, "--sync-limit", into(job.sync.limit, size),
              "Refuse to send a folder that is larger. Default: 256M.");
  command.add(kNew, "--no-script-check", sets(job.checks_scripts, false),
              "Start even if a script that the command names is missing or differs on some host.");
}

}  // namespace hvdrun::cli
