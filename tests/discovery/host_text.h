#pragma once

#include <string>

#include "base/error.h"
#include "base/format.h"
#include "discovery/hostfile/host_list.h"

namespace hvdrun::discovery {

/// "alice@a*4:2222 b", for hosts with and without a user, a count and a port.
inline std::string text_of(const HostList& list) {
  std::string text;
  for (const Host& host : list.hosts) {
    if (!text.empty()) text += ' ';
    if (host.user) text += *host.user + '@';
    text += host.name;
    if (host.slots) text += sformat("*{}", *host.slots);
    if (host.port) text += sformat(":{}", *host.port);
  }
  return text;
}

template <typename Action>
std::string refusal(const Action& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "(accepted)";
}

}  // namespace hvdrun::discovery
