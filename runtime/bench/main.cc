// The program that each rank of `hvdrun bench` runs. Rank 0 prints the report.

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <random>

#include "base/format.h"
#include "runtime/bench/calls.h"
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
struct Contact {
  std::string host;
  std::string address;
  int32_t port = 0;
  std::string token;
  HVDRUN_WIRE_FIELDS(host, address, port, token)
};

template <typename Work>
double seconds_for(Work work) {
  const TimePoint start = Clock::now();
  work();
  return to_seconds(Clock::now() - start);
}

/// The same on all ranks: that of the slowest.
double time_per_allreduce(std::span<float> values, int calls) {
  barrier();
  auto time = static_cast<float>(seconds_for([&] {
    for (int i = 0; i < calls; ++i) allreduce(values, HVDRUN_SUM);
  }));
  allreduce({&time, 1}, HVDRUN_MAX);
  return static_cast<double>(time) / calls;
}

std::vector<AllreduceFigures> time_allreduces(int ranks) {
  constexpr double kBatchSeconds = 0.05;
  std::vector<AllreduceFigures> figures;
  for (const int64_t bytes : {4, 4 << 10, 64 << 10, 1 << 20, 16 << 20, 64 << 20}) {
    std::vector<float> values(bytes / sizeof(float), 1);
    const double first = time_per_allreduce(values, 1);
    if (std::count(values.begin(), values.end(), static_cast<float>(ranks)) != std::ssize(values)) {
      throw Error(sformat("an allreduce of {} bytes gave a wrong result", bytes));
    }
    if (first > 0.5 && bytes >= 1 << 20) {  // On so slow a network, the rest would take minutes.
      figures.push_back({bytes, first});
      break;
    }
    const int calls = 1 + static_cast<int>(kBatchSeconds / time_per_allreduce(values, 1));
    double times[5];
    for (double& time : times) time = time_per_allreduce(values, calls);
    std::ranges::sort(times);
    figures.push_back({bytes, times[2]});
  }
  return figures;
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

LinkFigures meet(const std::vector<Contact>& contacts, int self, int partner, const Fd& listener) {
  const runtime::Patience patience = runtime::Patience().at_most(60s);
  Fd socket;
  const auto admit = [&](Fd& guest, std::string_view token) {
    if (token == contacts[self].token) socket = std::move(guest);
    return token == contacts[self].token;
  };
  try {
    if (self > partner) {
      socket = runtime::connect_tcp(contacts[partner].address, contacts[partner].port, patience);
      runtime::send_frame(socket, contacts[partner].token);
      runtime::receive_frame(socket, patience);
    } else {
      const auto greet = [&](const Fd& /*caller*/) { return admit; };
      if (!runtime::accept_callers({listener.get()}, 1, patience, greet)) throw Error("timed out");
      runtime::send_frame(socket, "go");
    }
    LinkFigures link = try_link(socket, self < partner);
    std::tie(link.first, link.second) = std::minmax(self, partner);
    return link;
  } catch (const Error& error) {
    throw Error(sformat("the link between {} and {}: {}", contacts[self].host,
                        contacts[partner].host, error.what()));
  }
}

/// All ranks call it, and the first of each host does the work.
std::vector<LinkFigures> time_links(const runtime::Settings& settings, bool first_on_host) {
  Fd listener;
  std::vector<Contact> contacts;
  std::random_device random;
  const std::string token = sformat("{:x}{:x}{:x}{:x}", random(), random(), random(), random());
  if (first_on_host) {
    listener = runtime::listen_tcp(settings.address, settings.ports);
    contacts.push_back(
        {settings.host_name, settings.address, runtime::local_port(listener), token});
  }
  contacts = allgather(contacts);
  const auto hosts = static_cast<int>(contacts.size());
  const auto self =
      static_cast<int>(std::ranges::find(contacts, token, &Contact::token) - contacts.begin());

  std::vector<LinkFigures> seen;
  for (int round = 0; round < round_count(hosts); ++round) {
    barrier();
    const std::optional<int> partner =
        first_on_host ? partner_of(self, round, hosts) : std::nullopt;
    if (partner) seen.push_back(meet(contacts, self, *partner, listener));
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

int run(bool json) {
  const runtime::Settings settings = runtime::Settings::from_environment();
  check(hvdrun_init(nullptr));
  const bool first_on_host = property(HVDRUN_LOCAL_RANK) == 0;
  Figures figures{.ranks = property(HVDRUN_SIZE),
                  .controller = property(HVDRUN_MPI_ENABLED) != 0 ? "MPI" : "Gloo"};
  if (first_on_host) figures.hosts.push_back({settings.host_name, copy_rate()});
  figures.hosts = allgather(figures.hosts);
  if (figures.hosts.size() > 1) figures.links = time_links(settings, first_on_host);
  figures.allreduces = time_allreduces(figures.ranks);
  if (property(HVDRUN_RANK) != 0) return 0;
  return write_all(STDOUT_FILENO, json ? report_json(figures) : report_text(figures)) ? 0 : 1;
}

}  // namespace
}  // namespace hvdrun::bench

int main(int argc, char** argv) {
  using namespace hvdrun;
  try {
    return bench::run(argc > 1 && std::string_view(argv[1]) == "--json");
  } catch (const std::exception& error) {
    write_all(STDERR_FILENO, sformat("hvdrun bench: {}\n", error.what()));
    return 1;
  }
}
