#include "cli/request.h"

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "base/text.h"
#include "base/typed_text.h"
#include "cli/values.h"
#include "discovery/plan/rank_plan.h"
#include "launcher/mpi/tasks.h"

namespace hvdrun::cli {
namespace {

using launcher::JobSpec;

void read_variable(const std::string& word, JobSpec& job) {
  const size_t equals = word.find('=');
  const std::string name = word.substr(0, equals);
  if (name.empty() || name.find_first_of(" \t\n") != std::string::npos) {
    throw InputError(sformat("--env: {} is not a variable's name\n  Write NAME=value or NAME.",
                             in_quotes(name)));
  }
  if (equals != std::string::npos) {
    job.environment[name] = word.substr(equals + 1);
  } else if (job.inherited_environment.contains(name)) {
    job.environment[name] = job.inherited_environment[name];
  } else {
    throw InputError(
        sformat("--env: {} is not set here\n  Export it, or write NAME=value.", in_quotes(name)));
  }
}

void read_rank_flags(const Arguments& arguments, JobSpec& job) {
  for (const std::string& word : arguments.values("--env")) read_variable(word, job);
  job.working_directory = arguments.value("--cwd").value_or("");
  if (const auto text = arguments.value("--device")) {
    job.device = device_probe::parse_device_kind(lower(*text));
  }
  if (const auto text = arguments.value("--cpu-bind")) {
    using enum launcher::CpuBinding;
    constexpr launcher::CpuBinding kModes[] = {kNone, kGpu, kCores};
    job.binding = kModes[one_of(*text, "--cpu-bind", {"none", "gpu", "cores"})];
  }
  if (const auto text = arguments.value("--max-restarts")) {
    job.max_restarts = whole_number(*text, "--max-restarts", 0, INT_MAX);
  }
  if (const auto text = arguments.value("--grace-time")) {
    job.grace_time = seconds(*text, "--grace-time", 0);
  }
  if (const auto text = arguments.value("--host-timeout")) {
    job.host_timeout = seconds(*text, "--host-timeout", 1);
  }
}

std::optional<std::vector<int>> shown_ranks(const std::string& text, const JobSpec& job) {
  const bool elastic = job.elastic.has_value();
  const auto most_ranks = job.elastic ? job.elastic->max_size : job.num_proc;
  if (text == "all") return std::nullopt;
  if (text == "none") return std::vector<int>();
  auto ranks = parse_index_list(text, discovery::kMaxRanks);
  if (!ranks) {
    throw InputError(
        sformat("--show-ranks: expected ranks as in 0,4-7, all or none, not {}", in_quotes(text)));
  }
  // An elastic job may never reach its size, so only a choice that cannot match is an error there.
  if (most_ranks &&
      (elastic ? std::ranges::min(*ranks) : std::ranges::max(*ranks)) >= *most_ranks) {
    throw InputError(sformat(
        "--show-ranks: {} names {} the ranks, which are 0 to {}", in_quotes(text),
        std::ranges::min(*ranks) >= *most_ranks ? "none of" : "more than", *most_ranks - 1));
  }
  return ranks;
}

void read_output_flags(const Arguments& arguments, JobSpec& job) {
  job.verbose = arguments.has("--verbose");
  job.output.prefix = !arguments.has("--no-prefix");
  job.output.timestamps = arguments.has("--prefix-output-with-timestamp");
  job.output.directory = arguments.value("--output-filename").value_or("");
  job.output.ranks = shown_ranks(arguments.value("--show-ranks").value_or("all"), job);
}

launcher::PortRange port_range(std::string_view text) {
  const auto ends = split(text, "-:");
  if (ends.size() != 2) {
    throw InputError(
        sformat("--port-range: expected LOW-HIGH, as in 20000-20100, not {}", in_quotes(text)));
  }
  const int low = whole_number(ends[0], "--port-range", 1, 65535);
  const int high = whole_number(ends[1], "--port-range", low, 65535);
  return {static_cast<uint16_t>(low), static_cast<uint16_t>(high)};
}

void read_network_flags(const Arguments& arguments, JobSpec& job) {
  for (const std::string& list : arguments.values("--network-interface")) {
    for (const auto entry : split(list, ", ")) job.network.interfaces.emplace_back(entry);
  }
  if (const auto text = arguments.value("--port-range")) {
    job.network.ports = port_range(*text);
    job.transport.low_port = job.network.ports->low;
    job.transport.high_port = job.network.ports->high;
  }
  job.mpi.tcp = arguments.has("--tcp");
  if (job.mpi.tcp) job.environment["NCCL_IB_DISABLE"] = "1";
  job.mpi.args = arguments.value("--mpi-args").value_or("");
  job.mpi.binding_args = arguments.value("--binding-args").value_or("");
  mpi::check_options(job.mpi);
}

void warn_of_idle_flags(const Arguments& arguments, Request& request) {
  const auto warn = [&](std::initializer_list<const char*> flags, std::string_view why) {
    std::vector<std::string> given;
    for (const char* flag : flags) {
      if (arguments.has(flag)) given.emplace_back(flag);
    }
    if (given.empty()) return;
    request.warnings.push_back(sformat("{} {} no effect{}", in_words(given, "and"),
                                       given.size() == 1 ? "has" : "have", why));
  };
  warn({"--disable-cache"}, ": hvdrun keeps no cache of its checks");
  warn({"--jsrun"}, ": hvdrun starts the ranks itself; add --mpi in its place to use MPI");
  if (!request.job.elastic) {
    warn({"--max-np", "--elastic-timeout", "--reset-limit", "--blacklist-cooldown-range",
          "--discovery-timeout"},
         " on a job that is not elastic");
  }
  if (request.job.controller != launcher::Controller::kMpi) {
    warn({"--mpi-args", "--binding-args"}, " unless the job uses MPI, which --mpi makes sure of");
  }
}

}  // namespace

Request make_request(const Arguments& arguments, const launcher::Environment& environment) {
  Request request;
  request.job.command = arguments.command();
  request.job.inherited_environment = environment;
  read_host_flags(arguments, request);
  read_rank_flags(arguments, request.job);
  read_network_flags(arguments, request.job);
  read_tuning_flags(arguments, request);
  read_elastic_flags(arguments, request);
  read_output_flags(arguments, request.job);
  warn_of_idle_flags(arguments, request);
  return request;
}

}  // namespace hvdrun::cli
