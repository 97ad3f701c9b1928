// The program that each rank of `hvdrun bench` runs. Rank 0 prints the report.

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <random>

#include "base/format.h"
#include "device_probe/probe.h"
#include "runtime/bench/allreduce_trial.h"
#include "runtime/bench/calls.h"
#include "runtime/bench/gpu_trial.h"
#include "runtime/bench/link_trial.h"
#include "runtime/bench/pairing.h"
#include "runtime/bench/report.h"
#include "runtime/control/frames.h"
#include "runtime/control/socket.h"
#include "runtime/settings/settings.h"

namespace hvdrun::bench {
namespace {

using namespace std::chrono_literals;

/// Where the first rank of a host listens for the others.
struct HostEndpoint {
  std::string host;
  std::string address;
  int32_t port = 0;
  std::string token;
  HVDRUN_WIRE_FIELDS(host, address, port, token)
};

std::vector<AllreduceFigures> time_cpu(int ranks) {
  static constexpr int64_t kSizes[] = {4, 4 << 10, 64 << 10, 1 << 20, 16 << 20, 64 << 20};
  std::vector<float> values;
  return time_allreduces({.sizes = kSizes, .long_enough = 0.5}, [&](size_t count) {
    values.assign(count, 1);
    return AllreduceTrial{[&] { allreduce(values, HVDRUN_SUM); },
                          [&] {
                            return std::ranges::count(values, static_cast<float>(ranks)) ==
                                   std::ssize(values);
                          }};
  });
}

double copy_rate() {
  constexpr size_t kBytes = size_t{32} << 20;
  std::vector<char> memory(2 * kBytes);
  double best = 1e9;
  for (int i = 0; i < 8; ++i) {
    best = std::min(best, seconds_for([&] {
                      std::memcpy(memory.data(), memory.data() + kBytes, kBytes);
                      asm volatile("" : : "r"(memory.data()) : "memory");
                    }));
  }
  return kBytes / best;
}

LinkFigures meet(const std::vector<HostEndpoint>& endpoints, int self, int partner,
                 const Fd& listener) {
  const runtime::WaitLimit wait_limit = runtime::WaitLimit().at_most(60s);
  Fd socket;
  const auto admit = [&](Fd& guest, std::string_view token) {
    if (token == endpoints[self].token) socket = std::move(guest);
    return token == endpoints[self].token;
  };
  try {
    if (self > partner) {
      socket =
          runtime::connect_tcp(endpoints[partner].address, endpoints[partner].port, wait_limit);
      runtime::send_frame(socket, endpoints[partner].token);
      runtime::receive_frame(socket, wait_limit);
    } else {
      const auto greet = [&](const Fd& /*caller*/) { return admit; };
      if (!runtime::accept_callers({listener.get()}, 1, wait_limit, greet))
        throw Error("timed out");
      runtime::send_frame(socket, "go");
    }
    LinkFigures link = try_link(socket, self < partner);
    std::tie(link.first, link.second) = std::minmax(self, partner);
    return link;
  } catch (const Error& error) {
    throw Error(sformat("the link between {} and {}: {}", endpoints[self].host,
                        endpoints[partner].host, error.what()));
  }
}

/// All ranks call it, and the first of each host does the work.
std::vector<LinkFigures> time_links(const runtime::Settings& settings, bool first_on_host) {
  Fd listener;
  std::vector<HostEndpoint> endpoints;
  std::random_device random;
  const std::string token = sformat("{:x}{:x}{:x}{:x}", random(), random(), random(), random());
  if (first_on_host) {
    listener = runtime::listen_tcp(settings.address, settings.ports);
    endpoints.push_back(
        {settings.host_name, settings.address, runtime::local_port(listener), token});
  }
  endpoints = allgather(endpoints);
  const auto hosts = static_cast<int>(endpoints.size());
  const auto self = static_cast<int>(std::ranges::find(endpoints, token, &HostEndpoint::token) -
                                     endpoints.begin());

  std::vector<LinkFigures> seen;
  for (int round = 0; round < round_count(hosts); ++round) {
    barrier();
    const std::optional<int> partner =
        first_on_host ? partner_of(self, round, hosts) : std::nullopt;
    if (partner) seen.push_back(meet(endpoints, self, *partner, listener));
  }
  std::map<std::pair<int, int>, LinkFigures> by_ends;
  for (const LinkFigures& link : allgather(seen)) {
    LinkFigures& both = by_ends.try_emplace({link.first, link.second}, link).first->second;
    both.rate = std::min(both.rate, link.rate);
  }
  std::vector<LinkFigures> links;
  links.reserve(by_ends.size());
  for (const auto& [ends, link] : by_ends) links.push_back(link);
  return links;
}

int measure_and_report(bool json) {
  const runtime::Settings settings = runtime::Settings::from_environment();
  check(hvdrun_init(nullptr));
  const bool first_on_host = property(HVDRUN_LOCAL_RANK) == 0;
  Figures figures{.ranks = property(HVDRUN_SIZE),
                  .controller = property(HVDRUN_MPI_ENABLED) != 0 ? "MPI" : "Gloo"};
  if (first_on_host) figures.hosts.push_back({settings.host_name, copy_rate()});
  figures.hosts = allgather(figures.hosts);
  if (figures.hosts.size() > 1) figures.links = time_links(settings, first_on_host);
  figures.allreduces = time_cpu(figures.ranks);
  const bool reports = property(HVDRUN_RANK) == 0;
  figures.gpu = time_gpus(settings.host_name);
  // Only rank 0 exits with an error. Otherwise the launcher would stop it before it had reported.
  if (!reports) return 0;
  if (!write_all(STDOUT_FILENO, json ? report_json(figures) : report_text(figures))) return 1;
  if (figures.gpu && !figures.gpu->error.empty()) {
    throw Error("the GPUs could not be measured: " + figures.gpu->error);
  }
  return 0;
}

}  // namespace
}  // namespace hvdrun::bench

int main(int argc, char** argv) {
  using namespace hvdrun;
  device_probe::run_probe_child(argc, argv);
  try {
    return bench::measure_and_report(argc > 1 && std::string_view(argv[1]) == "--json");
  } catch (const std::exception& error) {
    write_all(STDERR_FILENO, sformat("hvdrun bench: {}\n", error.what()));
    return 1;
  }
}
