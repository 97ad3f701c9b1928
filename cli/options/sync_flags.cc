#include "cli/options/sync_flags.h"

#include "base/error.h"
#include "base/format.h"
#include "base/setting.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "launcher/spec/sync_options.h"

namespace hvdrun::cli {
namespace {

/// A bare number would mean bytes, which nobody intends here.
uint64_t read_limit(const Value& value) {
  if (!is_digits(trim(value.text))) return read_bytes(value.place, value.text);
  throw InputError(sformat("{}: {} is not a size\n  Give it with a unit, as in 500M or 2G.",
                           value.place, in_quotes(value.text)));
}

}  // namespace

void add_sync_flags(Command& command, launcher::JobSpec& job) {
  using enum Origin;
  static_assert(launcher::kDefaultSyncLimit == 256 << 20, "The help below names it.");
  command.start_group("Code");
  command.add(kNew, "--sync", sets(job.sync.enabled, true),
              "Send the current folder to each host that does not share it, and run in that copy. "
              "It obeys .gitignore and .hvdrunignore.");
  command.add(kNew, "--sync-back", each_into(job.sync.back, text("PATH")),
              "At the end, bring back what ranks wrote to this file or folder of their copy. "
              "Nothing is overwritten. Repeatable.");
  command.add(kNew, "--sync-limit", into(job.sync.limit, Type<uint64_t>{"SIZE", read_limit}),
              "Refuse to send a folder that is larger. Default: 256M.");
  command.add(
      kNew, "--no-script-check", sets(job.checks_scripts, false),
      "Start even if the command's script, or a file that it imports, differs among the hosts.");
}

}  // namespace hvdrun::cli
