#include "launcher/elastic/admission.h"

#include "base/error.h"
#include "base/text.h"

namespace hvdrun::elastic {
namespace {

using launcher::AddressChoice;

// How long a better address may keep the host waiting, when a lesser one has answered.
constexpr auto kPatience = std::chrono::milliseconds(500);

std::vector<AddressChoice::Host> addresses_of(const std::vector<Admission::Party>& parties) {
  std::vector<AddressChoice::Host> hosts;
  hosts.reserve(parties.size());
  for (const Admission::Party& party : parties) {
    const launcher::JobHost& host = *party.host;
    hosts.push_back(
        {host.name, party.settled ? std::vector{host.interface} : host.report.interfaces});
  }
  return hosts;
}

}  // namespace

Admission::Admission(EventLoop& loop, std::vector<Party> parties,
                     const launcher::InterfaceFilter& filter, int first_number, Duration limit,
                     Done done)
    : parties_(std::move(parties)),
      first_number_(first_number),
      done_(std::move(done)),
      choice_(addresses_of(parties_), filter),
      patience_timer_(loop),
      limit_timer_(loop) {
  for (int callee = 0; callee < std::ssize(parties_); ++callee) {
    int index = 0;
    for (const device_probe::Interface& candidate : choice_.candidates(callee)) {
      const protocol::Dial call{first_number + callee, index++, candidate.address,
                                parties_[callee].port, parties_[callee].token};
      for (const int caller : choice_.callers(callee)) parties_[caller].connection->send(call);
    }
  }
  patience_timer_.after(kPatience, [this] {
    patience_ = AddressChoice::Patience::kSettle;
    decide(false);
  });
  limit_timer_.after(limit, [this] { decide(true); });
}

std::optional<int> Admission::position_of(int agent) const {
  for (int position = 0; position < std::ssize(parties_); ++position) {
    if (parties_[position].host->agent == agent) return position;
  }
  return std::nullopt;
}

void Admission::answered(int agent, const protocol::Dialed& answer) {
  const auto caller = position_of(agent);
  if (!caller || answer.host < first_number_) return;
  choice_.record(*caller, answer.host - first_number_, answer.candidate, answer.error);
  decide(false);
}

void Admission::decide(bool out_of_time) {
  const bool last_chance = out_of_time || choice_.all_answered();
  const Done done = done_;
  if (auto chosen = choice_.choice(last_chance ? AddressChoice::Patience::kSettle : patience_)) {
    return done(std::move(*chosen), "");
  }
  if (!last_chance) return;
  std::vector<int> ports;
  ports.reserve(parties_.size());
  for (const Party& party : parties_) ports.push_back(party.port);
  done({}, short_list(choice_.blocked_pairs(ports), 2));
}

device_probe::Interface likely_address(const launcher::JobHost& host,
                                       const launcher::InterfaceFilter& filter) {
  const AddressChoice::Host listed{host.name, host.report.interfaces};
  try {
    return AddressChoice({listed, listed}, filter).candidates(0).front();
  } catch (const InputError&) {
    return AddressChoice({listed}, filter).candidates(0).front();  // Loopback will do.
  }
}

}  // namespace hvdrun::elastic
