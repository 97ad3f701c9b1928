#include "launcher/hosts/survey.h"

#include <csignal>

#include "launcher/hosts/fixed_hosts.h"
#include "launcher/spec/start_failure.h"

namespace hvdrun::launcher {

Survey survey_hosts(const JobSpec& spec) {
  std::signal(SIGPIPE, SIG_IGN);
  EventLoop loop;
  HostPool pool(loop, spec, HostPool::Purpose::kSurvey);
  connect_all(pool, spec.hosts.empty() ? hosts_to_reach(spec) : spec.hosts);

  Survey survey;
  std::vector<JobHost> machines;
  const std::vector<int> first = first_on_same_machine(pool);
  for (int agent = 0; agent < std::ssize(first); ++agent) {
    const AgentConnection& connection = *pool[agent].connection;
    survey.hosts.push_back({.name = pool[agent].name,
                            .failure = connection.failure().message,
                            .hint = connection.failure().hint,
                            .same_as = first[agent] != agent ? pool[first[agent]].name : "",
                            .transport = connection.transport_kind(),
                            .connect_time = connection.connect_time(),
                            .report = connection.report()});
    if (connection.state() != AgentConnection::State::kReady || first[agent] != agent) continue;
    machines.push_back({.agent = agent, .name = pool[agent].name, .report = connection.report()});
  }

  try {
    if (!machines.empty()) choose_addresses(spec, pool, machines);
    if (spec.network.ports && machines.size() > 1)
      survey.blocked_outside_range = blocked_outside_range(pool, machines);
  } catch (const Error& error) {
    survey.network_failure = error.what();
    survey.network_status = dynamic_cast<const InputError*>(&error) ? 2 : kHostFailureStatus;
  }
  for (const JobHost& machine : machines) {
    for (int agent = machine.agent; agent < std::ssize(first); ++agent) {
      if (first[agent] != machine.agent) continue;
      survey.hosts[agent].address = machine.interface.address;
      survey.hosts[agent].interface = machine.interface.name;
    }
  }
  return survey;
}

}  // namespace hvdrun::launcher
