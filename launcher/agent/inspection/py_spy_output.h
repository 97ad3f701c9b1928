#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "launcher/protocol/snapshot.h"

namespace hvdrun::agent {

/// The threads in the output of `py-spy dump --json`, with the main thread first and without the
/// hook's. Empty if the output is anything else.
std::vector<protocol::ThreadStack> parse_py_spy_dump(std::string_view output, pid_t pid);

/// Why py-spy gave no stack and what to do about it, from its stderr. `ptrace_scope` is the value
/// of that setting, or empty if the kernel lacks it.
std::string explain_py_spy_failure(std::string_view errors, std::string_view ptrace_scope);

/// What the agent's child writes to stderr if it finds no py-spy to run.
inline constexpr std::string_view kPySpyMissing = "py-spy was not found";

/// Whether another try may succeed, as when the process changed while py-spy read it.
bool is_worth_retrying(std::string_view errors);

}  // namespace hvdrun::agent
