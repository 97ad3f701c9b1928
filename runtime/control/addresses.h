#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/control/wait_limit.h"
#include "runtime/settings/settings.h"

/// Chooses the address at which ranks reach rank 0 when the launcher has not chosen one.
namespace hvdrun::runtime {

bool is_loopback(std::string_view address);

/// This host's addresses for other ranks to try, or only the configured address or interface if
/// there is one. Throws InputError.
std::vector<std::string> own_addresses(const Settings& settings);

/// Like listen_tcp(), but retries for up to a second if none of `ports` is free.
Fd listen_for_ranks(const std::string& address, const std::vector<int>& ports);

/// Connects to the first of a rank's addresses that answers. If none does, throws FailureError with
/// the reason for each address, after at most about the peer timeout per address.
Fd dial(std::vector<std::string> addresses, int port, bool same_host, const Settings& settings,
        const WaitLimit& wait_limit);

}  // namespace hvdrun::runtime
