#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "launcher/protocol/snapshot.h"

namespace hvdrun::agent {

/// Parses the output of `py-spy dump --json`. The main thread comes first, and the hook's thread is
/// left out. Returns an empty list if the output cannot be parsed.
std::vector<protocol::ThreadStack> parse_py_spy_dump(std::string_view output, pid_t pid);

/// Explains, from py-spy's stderr, why it gave no stack and what to do. `ptrace_scope` is the value
/// of kernel.yama.ptrace_scope, or empty if the kernel lacks that setting.
std::string explain_py_spy_failure(std::string_view errors, std::string_view ptrace_scope);

/// What the agent's child writes to stderr if it finds no py-spy to run.
inline constexpr std::string_view kPySpyMissing = "py-spy was not found";

/// Whether another try may succeed, as when the process changed while py-spy read it.
bool is_worth_retrying(std::string_view errors);

}  // namespace hvdrun::agent
