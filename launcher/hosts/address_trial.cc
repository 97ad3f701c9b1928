#include "launcher/hosts/address_trial.h"

#include <map>

#include "base/text.h"
#include "launcher/hosts/address_choice.h"
#include "launcher/protocol/token.h"
#include "launcher/spec/start_failure.h"
#include "launcher/spec/wording.h"

namespace hvdrun::launcher {
namespace {

using namespace std::chrono_literals;
using Patience = AddressChoice::Patience;

// How long a better address may keep the job waiting, when a lesser one has answered.
constexpr Duration kPatience = 500ms;
constexpr Duration kSlow = 3s;
// Enough for TCP's third retry.
constexpr Duration kLimit = 8s;
constexpr size_t kPairsShown = 8;

class Trial {
 public:
  Trial(Fleet& fleet, const std::vector<JobHost>& hosts, AddressChoice& choice)
      : fleet_(fleet),
        hosts_(hosts),
        choice_(choice),
        ports_(hosts.size()),
        patience_timer_(fleet.loop()),
        slow_timer_(fleet.loop()),
        limit_timer_(fleet.loop()),
        decision_timer_(fleet.loop()) {}

  /// Returns when there is a choice, or can be none.
  void run(Duration limit) {
    limit_ = limit;
    for (int host = 0; host < std::ssize(hosts_); ++host) {
      host_of_[hosts_[host].agent] = host;
      fleet_[hosts_[host].agent].send(protocol::Listen{token_of(host)});
    }
    slow_timer_.after(kSlow, [this] { report_progress(); });
    restart_limit();
    fleet_.run({.message = [this](int agent, auto& message) { handle(agent, message); },
                .ended = [this](int agent) { fail(agent, fleet_[agent].failure().message); }});
  }

  [[nodiscard]] const std::vector<int>& ports() const { return ports_; }

 private:
  [[nodiscard]] std::string token_of(int host) const {
    return sformat("hvdrun {} {}\n", secret_, host);
  }

  void handle(int agent, const protocol::ToLauncher& message) {
    if (const auto* fault = std::get_if<protocol::Fault>(&message)) fail(agent, fault->message);
    if (const auto* listening = std::get_if<protocol::Listening>(&message)) {
      ports_[host_of_.at(agent)] = listening->port;
      if (++listening_ == hosts_.size()) dial();
    }
    if (const auto* dialed = std::get_if<protocol::Dialed>(&message)) {
      choice_.record(host_of_.at(agent), dialed->host, dialed->candidate, dialed->error);
      if (dialed->error.empty()) restart_limit();
      // Deciding looks at every host, so it is done once for a burst of answers.
      if (++unseen_answers_ == 1) decision_timer_.after(1ms, [this] { decide(); });
    }
  }

  /// The limit counts from the last success, so that a big job needs no bigger one.
  void restart_limit() {
    limit_timer_.after(limit_, [this] { fleet_.loop().stop(); });
  }

  void dial() {
    for (int host = 0; host < std::ssize(hosts_); ++host) {
      int index = 0;
      for (const device_probe::Interface& candidate : choice_.candidates(host)) {
        const protocol::Dial call{host, index++, candidate.address,
                                  static_cast<uint16_t>(ports_[host]), token_of(host)};
        for (const int caller : choice_.callers(host)) fleet_[hosts_[caller].agent].send(call);
      }
    }
    patience_timer_.after(kPatience, [this] {
      patience_ = Patience::kSettle;
      decide();
    });
  }

  void decide() {
    unseen_answers_ = 0;
    if (choice_.all_answered() || choice_.choice(patience_)) fleet_.loop().stop();
  }

  void report_progress() const {
    std::vector<std::string> names;
    for (int host = 0; host < std::ssize(hosts_); ++host) {
      if (!choice_.reached(host)) names.push_back(hosts_[host].name);
    }
    if (!names.empty()) announce("waiting for the other hosts to reach " + short_list(names));
  }

  void fail(int agent, const std::string& reason) const {
    if (!host_of_.contains(agent)) return;
    throw StartFailure(kHostFailureStatus,
                       sformat("cannot use {}: {}", hosts_[host_of_.at(agent)].name, reason));
  }

  Fleet& fleet_;
  const std::vector<JobHost>& hosts_;
  AddressChoice& choice_;
  std::string secret_ = protocol::make_token();
  std::map<int, int> host_of_;
  std::vector<int> ports_;
  size_t listening_ = 0;
  size_t unseen_answers_ = 0;
  Duration limit_{};
  Patience patience_ = Patience::kWait;
  Timer patience_timer_;
  Timer slow_timer_;
  Timer limit_timer_;
  Timer decision_timer_;
};

std::string blocked_report(const JobSpec& spec, const std::vector<std::string>& pairs) {
  std::string report = "the hosts cannot all reach each other, so no rank was started";
  for (size_t i = 0; i < std::min(pairs.size(), kPairsShown); ++i) report += "\n  " + pairs[i];
  if (pairs.size() > kPairsShown) report += sformat("\n  and {} more", pairs.size() - kPairsShown);
  if (const auto ports = spec.network.ports) {
    return report + sformat("\n  Open TCP ports {}-{} between them.", ports->low, ports->high);
  }
  return report + "\n  Open TCP between them, or name the ports that are open with --port-range.";
}

}  // namespace

void choose_addresses(const JobSpec& spec, const InterfaceFilter& filter, Fleet& fleet,
                      std::vector<JobHost>& hosts) {
  std::vector<AddressChoice::Host> listed;
  listed.reserve(hosts.size());
  for (const JobHost& host : hosts) listed.push_back({host.name, host.report.interfaces});
  AddressChoice choice(listed, filter);
  Trial trial(fleet, hosts, choice);
  if (hosts.size() > 1) trial.run(std::min(kLimit, spec.start_timeout));

  const auto chosen = choice.choice(Patience::kSettle);
  for (int host = 0; host < std::ssize(hosts); ++host) {
    hosts[host].interface =
        chosen ? (*chosen)[host] : choice.reached(host).value_or(device_probe::Interface{});
  }
  if (chosen) return;
  for (int host = 0; host < std::ssize(hosts); ++host) {
    if (trial.ports()[host] != 0) continue;
    throw StartFailure(kHostFailureStatus,
                       sformat("cannot use {}: its agent stopped answering", hosts[host].name));
  }
  throw StartFailure(kHostFailureStatus, blocked_report(spec, choice.blocked_pairs(trial.ports())));
}

}  // namespace hvdrun::launcher
