#include "launcher/agent/probe/probe.h"

#include "base/error.h"
#include "launcher/agent/probe/inspection.h"

namespace hvdrun::agent {
namespace {

using Answer = std::variant<protocol::HostReport, std::string>;

Answer answer_for(const protocol::Setup& setup, const HostEnvironment& host) {
  try {
    return inspect_host(setup, host);
  } catch (const std::exception& error) {
    return error.what();
  }
}

protocol::HostReport report_in(const std::string& bytes) {
  if (bytes.empty()) throw Error("its probe ended without an answer");
  auto answer = wire::decode<Answer>(bytes);
  if (const auto* error = std::get_if<std::string>(&answer)) {
    throw Error("its probe failed: " + *error);
  }
  return std::get<protocol::HostReport>(std::move(answer));
}

}  // namespace

Probe::Probe(EventLoop& loop, const protocol::Setup& setup, const HostEnvironment& host,
             std::function<void(protocol::HostReport)> done)
    : call_(
          loop, [&] { return wire::encode(answer_for(setup, host)); },
          [done = std::move(done)](const std::string& answer) { done(report_in(answer)); }) {}

}  // namespace hvdrun::agent
