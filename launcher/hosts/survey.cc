#include "launcher/hosts/survey.h"

#include <csignal>

#include "launcher/hosts/address_trial.h"
#include "launcher/hosts/layout.h"
#include "launcher/spec/start_failure.h"

namespace hvdrun::launcher {

Survey survey_hosts(const JobSpec& spec) {
  std::signal(SIGPIPE, SIG_IGN);
  const InterfaceFilter filter(spec.network.interfaces);
  EventLoop loop;
  Fleet fleet(loop, spec, Fleet::Purpose::kSurvey);
  fleet.start(spec.hosts.empty() ? hosts_to_reach(spec) : spec.hosts);

  Survey survey;
  std::vector<JobHost> machines;
  const std::vector<int> first = first_on_same_machine(fleet);
  for (int agent = 0; agent < fleet.size(); ++agent) {
    const AgentConnection& connection = fleet[agent];
    survey.hosts.push_back({.name = fleet.host(agent).name,
                            .failure = connection.failure().message,
                            .hint = connection.failure().hint,
                            .same_as = first[agent] != agent ? fleet.host(first[agent]).name : "",
                            .transport = connection.transport_kind(),
                            .connect_time = connection.connect_time(),
                            .report = connection.report()});
    if (connection.state() != AgentConnection::State::kReady || first[agent] != agent) continue;
    machines.push_back(
        {.agent = agent, .name = fleet.host(agent).name, .report = connection.report()});
  }

  try {
    if (!machines.empty()) choose_addresses(spec, filter, fleet, machines);
  } catch (const Error& error) {
    survey.network_failure = error.what();
    survey.network_status = dynamic_cast<const InputError*>(&error) ? 2 : kHostFailureStatus;
  }
  for (const JobHost& machine : machines) {
    for (int agent = machine.agent; agent < fleet.size(); ++agent) {
      if (first[agent] != machine.agent) continue;
      survey.hosts[agent].address = machine.interface.address;
      survey.hosts[agent].interface = machine.interface.name;
    }
  }
  return survey;
}

}  // namespace hvdrun::launcher
