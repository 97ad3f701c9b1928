#include "cli/options/job_commands.h"

#include <cctype>

#include "base/error.h"
#include "base/format.h"
#include "base/typed_text.h"
#include "discovery/plan/rank_plan.h"

namespace hvdrun::cli {
namespace {

using enum Origin;

bool could_name_a_job(std::string_view word) {
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '_' || c == '-';
  };
  return !word.empty() && word.size() <= 64 && word[0] != '-' &&
         std::ranges::all_of(word, is_allowed);
}

Type<std::string> job_name() {
  return {"NAME", [](const Value& value) {
            if (could_name_a_job(value.text) && !is_digits(value.text)) {
              return std::string(value.text);
            }
            throw InputError(
                sformat("{}: {} cannot name a job\n  Use up to 64 letters, digits, '.', '_' and "
                        "'-', with no '-' first. A number alone would be a process id.",
                        value.place, in_quotes(value.text)));
          }};
}

Type<std::vector<int>> rank_list() {
  return {"LIST", [](const Value& value) {
            auto ranks = parse_index_list(value.text, discovery::kMaxRanks);
            if (ranks && !ranks->empty()) return std::move(*ranks);
            throw InputError(sformat("{}: expected ranks as in 0,4-7, not {}", value.place,
                                     in_quotes(value.text)));
          }};
}

Type<int64_t> line_count() {
  return {"N", [](const Value& value) {
            return value.text == "all" ? INT64_MAX : read_whole_number(value.place, value.text);
          }};
}

/// Adds a subcommand that takes a JOB, and lets `add_flags` add its flags.
void add_command(Command& root, Options& options, Subcommand which,
                 Command::Description description, void (*add_flags)(Command&, Options&)) {
  description.notes += kJobNotes;
  Command& command = root.add_subcommand(std::move(description),
                                         [&options, which] { options.subcommand = which; });
  command.start_group("Flags of hvdrun " + command.description().name);
  add_flags(command, options);
  add_help_flag(command, options);
  const auto job = [&command](const Value& value) {
    if (!could_name_a_job(value.text)) command.refuse(value.text);
    return std::string(value.text);
  };
  command.add_operand(into(options.chosen_job, Type<std::string>{"JOB", job}));
}

void add_status_flags(Command& command, Options& options) {
  command.add(kNew, "--stacks", sets(options.status.stacks, true),
              "Show where each rank is in its program, with like ranks together.");
  command.add(kNew, "--json", sets(options.json, true),
              "Print JSON; with --watch, one document to a line.");
  command.add(kNew, "--watch", sets(options.status.watch, true),
              "Repeat every 2 seconds, until the jobs have ended.");
  command.add(kNew, "--recent", sets(options.status.recent, true),
              "List your latest jobs, running or not. With JOB, show its record.");
  command.add(kNew, "--all", sets(options.status.all_ranks, true),
              "List every rank of a large job, or with --recent every job.");
}

void add_attach_flags(Command& command, Options& options) {
  command.add(kNew, "--rank --ranks", into(options.view.ranks, rank_list()),
              "Show only these ranks' output, as in 0,4-7. Default: as the job's flags say.");
  command.add(kNew, "-n --tail", into(options.view.tail, line_count()),
              "Start with the last N lines so far. Default: 1000 on a terminal, or else all.");
}

void add_logs_flags(Command& command, Options& options) {
  ViewOptions& view = options.view;
  command.add(kNew, "--rank --ranks", into(view.ranks, rank_list()),
              "Show only these ranks' output, as in 0,4-7. Default: all, and hvdrun's messages.");
  command.add(kNew, "-f --follow", sets(view.follow, true), "Go on until the job has ended.");
  command.add(kNew, "-n --tail", into(view.tail, line_count()),
              "Start with the last N lines so far. Default: all.");
  command.add(kNew, "--no-prefix", sets(view.no_prefix, true),
              "Leave out the [0]<stdout>: before each line.");
  command.add(kNew, "-t --timestamps", sets(view.timestamps, true),
              "Put the time at which it arrived before each line.");
}

void add_stop_flags(Command& command, Options& options) {
  command.add(kNew, "--kill", sets(options.kill, true),
              "Do not wait out the grace time, as a second Ctrl-C would not.");
}

}  // namespace

void add_detach_flags(Command& command, Options& options) {
  command.start_group("Leaving the terminal");
  command.add(kLater, "--detach", sets(options.detach, true),
              "Print the job's id once its ranks have started, and let it go on without this "
              "terminal.");
  command.add(kNew, "--name --job-name", into(options.name, job_name()),
              "A name that status, attach, logs and stop take in place of the id.");
}

void add_job_commands(Command& root, Options& options) {
  add_command(root, options, Subcommand::kStatus,
              {.name = "status",
               .arguments = "[--stacks] [--json] [--watch] [--recent] [--all] [JOB]",
               .summary = "shows what the ranks of a running job are waiting for, or how a job "
                          "has ended.",
               .notes = "Without JOB, it shows all that you have running from this machine.\n\n"},
              add_status_flags);
  add_command(root, options, Subcommand::kAttach,
              {.name = "attach",
               .arguments = "[--rank LIST] [--tail N] [JOB]",
               .summary = "follows a job's output, and ends with its status.",
               .notes = "Ctrl-C leaves the job running.\n\n"},
              add_attach_flags);
  add_command(root, options, Subcommand::kLogs,
              {.name = "logs",
               .arguments = "[--rank LIST] [--follow] [--tail N] [flags] [JOB]",
               .summary = "prints a job's output."},
              add_logs_flags);
  add_command(root, options, Subcommand::kStop,
              {.name = "stop",
               .arguments = "[--kill] [JOB]",
               .summary = "ends a job as SIGTERM would, and waits for its end."},
              add_stop_flags);
}

void add_help_flag(Command& command, Options& options) {
  command.add(kHorovod, "-h --help", sets(options.help, true), "Print this text.",
              {.stands_alone = true});
}

}  // namespace hvdrun::cli
