#include "launcher/agent/inspection/py_spy_output.h"

#include <nlohmann/json.hpp>

#include "base/format.h"
#include "base/text.h"
#include "launcher/agent/hook/library_files.h"

namespace hvdrun::agent {
namespace {

using nlohmann::json;

protocol::ThreadStack thread_in(const json& thread) {
  const json& name = thread.at("thread_name");
  protocol::ThreadStack stack{name.is_string() ? name.get<std::string>() : "unnamed"};
  for (const json& frame : thread.at("frames")) {
    const auto file = frame.at("filename").get<std::string>();
    // py-spy may put the class in front, and the other sources do not. Like stacks must be equal.
    const auto function = frame.at("name").get<std::string>();
    const json& line = frame.at("line");
    stack.frames.push_back({file, line.is_number_integer() ? line.get<int>() : 0,
                            function.substr(function.rfind('.') + 1), is_library_file(file)});
  }
  return stack;
}

bool is_hook_thread(const protocol::ThreadStack& thread) {
  return !thread.frames.empty() && thread.frames.back().file.ends_with("/_hvdrun_hook/server.py");
}

bool was_forbidden(std::string_view errors) {
  const std::string text = lower(errors);
  return contains(text, "permission denied") || contains(text, "operation not permitted");
}

}  // namespace

std::vector<protocol::ThreadStack> parse_py_spy_dump(std::string_view output, pid_t pid) {
  std::vector<protocol::ThreadStack> threads;
  size_t main = 0;
  try {
    bool found_main = false;
    for (const json& thread : json::parse(output)) {
      protocol::ThreadStack stack = thread_in(thread);
      if (is_hook_thread(stack)) continue;
      // Without a name or an id to go by, the main thread is the oldest, which comes last.
      if (!found_main) main = threads.size();
      found_main |= stack.name == "MainThread" || thread.value("os_thread_id", json()) == pid;
      threads.push_back(std::move(stack));
    }
  } catch (const json::exception&) {
    return {};
  }
  if (threads.empty()) return threads;
  threads[main].name = "MainThread";
  std::swap(threads[0], threads[main]);
  return threads;
}

std::string explain_py_spy_failure(std::string_view errors, std::string_view ptrace_scope) {
  if (contains(errors, kPySpyMissing)) {
    return "py-spy is not installed on its host; run 'pip install py-spy' there";
  }
  if (!was_forbidden(errors)) {
    const auto lines = split(errors, "\n");
    return lines.empty() ? "py-spy gave no stack" : "py-spy failed: " + last_line(lines.front());
  }
  if (ptrace_scope == "3") {
    return "its host forbids reading other processes (kernel.yama.ptrace_scope is 3); the "
           "administrator can change that, with a reboot";
  }
  if (ptrace_scope == "1" || ptrace_scope == "2") {
    return sformat(
        "its host does not let py-spy read it (kernel.yama.ptrace_scope is {}); lower that "
        "setting, or give py-spy the capability CAP_SYS_PTRACE",
        ptrace_scope);
  }
  return "py-spy is not allowed to read it; it needs the capability CAP_SYS_PTRACE, which a "
         "container gets from --cap-add SYS_PTRACE";
}

bool is_worth_retrying(std::string_view errors) {
  return !contains(errors, kPySpyMissing) && !was_forbidden(errors);
}

}  // namespace hvdrun::agent
