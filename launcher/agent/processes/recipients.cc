#include "launcher/agent/processes/recipients.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <string>

#include "base/format.h"
#include "base/text.h"
#include "device_probe/system_files.h"
#include "launcher/protocol/environment.h"

namespace hvdrun::agent {
namespace {

constexpr std::string_view kShells = "sh ash bash* busybox csh dash fish ksh* mksh tcsh zsh*";
/// Wrappers that have signal handlers of their own, and so cannot be told from a program by how
/// they behave. They are known by process name, which for a script is the script's file name.
constexpr std::string_view kWrappersWithHandlers =
    "conda dumb-init hatch make mamba micromamba pdm pixi time timeout tini uv uvx";
/// Parts of the paths of the libraries that a training process loads, and a wrapper does not need.
constexpr std::array kFrameworks = {"/libhvdrun.so", "/libtorch", "/libtensorflow", "/jaxlib/"};

std::string proc_path(pid_t pid, std::string_view name) {
  return sformat("/proc/{}/{}", pid, name);
}

std::string proc_text(pid_t pid, std::string_view name) {
  return device_probe::SystemFiles().text(proc_path(pid, name));
}

/// `field` is one of the signal masks in /proc/PID/status, such as "SigCgt:".
bool mask_has(pid_t pid, std::string_view field, int signal) {
  const std::string status = proc_text(pid, "status");
  const size_t at = status.find(field);
  if (at == std::string::npos) return false;
  return ((std::strtoull(status.c_str() + at + field.size(), nullptr, 16) >> (signal - 1)) & 1) !=
         0;
}

bool handles(pid_t pid, int signal) {
  // A signal that is read with signalfd() or sigwait() is blocked, except during sigwait() itself.
  return mask_has(pid, "SigCgt:", signal) || mask_has(pid, "SigBlk:", signal) ||
         contains(proc_text(pid, "wchan"), "sigtimedwait");
}

/// The kernel's name for the pipe that a descriptor is open on. Empty if it is not a pipe.
std::string pipe_at(pid_t pid, int fd) {
  std::string name = device_probe::SystemFiles().link_name(proc_path(pid, sformat("fd/{}", fd)));
  return name.starts_with("pipe:") ? name : "";
}

bool reads_output_of(pid_t reader, pid_t writer) {
  const std::string input = pipe_at(reader, STDIN_FILENO);
  return !input.empty() &&
         (input == pipe_at(writer, STDOUT_FILENO) || input == pipe_at(writer, STDERR_FILENO));
}

/// Whether `parent` has given `child` a pipe for its stdout or stderr, and reads that pipe itself.
bool captures_output_of(pid_t parent, pid_t child) {
  const auto descriptors = device_probe::SystemFiles().list(proc_path(parent, "fd"));
  return std::ranges::any_of(std::array{STDOUT_FILENO, STDERR_FILENO}, [&](int stream) {
    const std::string output = pipe_at(child, stream);
    if (output.empty() || output == pipe_at(parent, STDOUT_FILENO) ||
        output == pipe_at(parent, STDERR_FILENO)) {
      return false;
    }
    return std::ranges::any_of(descriptors, [&](const std::string& fd) {
      return pipe_at(parent, std::stoi(fd)) == output;
    });
  });
}

bool waits_for_child(pid_t pid) { return proc_text(pid, "wchan") == "do_wait"; }

std::vector<pid_t> children_of(const std::vector<ProcessEntry>& rank, pid_t pid) {
  std::vector<pid_t> children;
  for (const ProcessEntry& entry : rank) {
    if (entry.parent == pid) children.push_back(entry.pid);
  }
  return children;
}

/// Python always handles SIGINT, so a SIGINT handler counts only if SIGTERM is handled too.
bool means_to_save(pid_t pid, int signal) {
  return handles(pid, signal) && (signal != SIGINT || handles(pid, SIGTERM));
}

/// Detects a child of torch.multiprocessing.spawn. Such a child is interrupted if its parent dies.
bool is_spawned_trainer(pid_t pid) {
  return contains(proc_text(pid, "cmdline"), "--multiprocessing-fork") &&
         proc_text(pid, "comm") != "pt_data_worker";
}

/// A wrapper with the processes that it has started, or a program, whose children are left out.
struct Node {
  pid_t pid = 0;
  std::vector<Node> wrapped;
};

/// Whether the process means to save, or is a shell around one that does.
bool leads_to_saver(const std::vector<ProcessEntry>& rank, pid_t pid, int signal) {
  if (!is_shell(pid)) return means_to_save(pid, signal);
  return std::ranges::any_of(children_of(rank, pid),
                             [&](pid_t child) { return leads_to_saver(rank, child, signal); });
}

bool has_framework(pid_t pid) {
  const std::string maps = proc_text(pid, "maps");
  return std::ranges::any_of(kFrameworks, [&](const char* path) { return contains(maps, path); });
}

/// Whether the process has loaded a framework and means to save, or has loaded none and is an
/// ancestor of such a process.
bool leads_to_trainer(const std::vector<ProcessEntry>& rank, pid_t pid, int signal) {
  if (has_framework(pid)) return means_to_save(pid, signal);
  return std::ranges::any_of(children_of(rank, pid),
                             [&](pid_t child) { return leads_to_trainer(rank, child, signal); });
}

bool wraps(const std::vector<ProcessEntry>& rank, pid_t pid, pid_t child, int signal) {
  if (is_shell(pid) || protocol::matches_any(proc_text(pid, "comm"), kWrappersWithHandlers)) {
    return true;
  }
  if (signal == SIGUSR1 || signal == SIGUSR2) return !handles(pid, signal);
  const bool is_fork = proc_text(child, "cmdline") == proc_text(pid, "cmdline");
  if (is_fork) return false;
  if (!has_framework(pid) && leads_to_trainer(rank, child, signal)) return true;
  if (means_to_save(pid, signal))
    return waits_for_child(pid) && leads_to_saver(rank, child, signal);
  if (waits_for_child(pid) || (is_spawned_trainer(child) && means_to_save(child, signal))) {
    return true;
  }
  return !handles(pid, signal) && captures_output_of(pid, child);
}

Node describe(const std::vector<ProcessEntry>& rank, pid_t pid, int signal) {
  const std::vector<pid_t> children = children_of(rank, pid);
  const auto is_wrapped = [&](pid_t child) { return wraps(rank, pid, child, signal); };
  Node node{pid};
  if (std::ranges::none_of(children, is_wrapped)) return node;
  for (const pid_t child : children) node.wrapped.push_back(describe(rank, child, signal));
  return node;
}

/// There is more than one tree if a process has outlived its parent.
std::vector<Node> trees_of(const std::vector<ProcessEntry>& rank, int signal) {
  std::vector<Node> trees;
  for (const ProcessEntry& entry : rank) {
    if (std::ranges::find(rank, entry.parent, &ProcessEntry::pid) != rank.end()) continue;
    trees.push_back(describe(rank, entry.pid, signal));
  }
  return trees;
}

/// Calls `visit` for each node, parents first. `visit` returns whether to visit the node's
/// children.
template <typename Visit>
void walk(const std::vector<Node>& nodes, const Visit& visit) {
  for (const Node& node : nodes) {
    if (visit(node)) walk(node.wrapped, visit);
  }
}

struct Handlers {
  std::vector<const Node*> innermost;
  std::vector<const Node*> wrappers_above;
};

/// Adds the innermost nodes that handle the signal, and their wrappers. Returns whether it found
/// any.
bool find_handlers(const std::vector<Node>& nodes, int signal, Handlers& handlers) {
  const size_t before = handlers.innermost.size();
  for (const Node& node : nodes) {
    if (find_handlers(node.wrapped, signal, handlers)) {
      handlers.wrappers_above.push_back(&node);
    } else if (handles(node.pid, signal)) {
      handlers.innermost.push_back(&node);
    }
  }
  return handlers.innermost.size() > before;
}

/// A filter such as tee must outlive the program whose output it carries, and then ends by itself.
std::vector<pid_t> without_filters(const std::vector<pid_t>& processes, int signal) {
  std::vector<pid_t> kept = processes;
  std::erase_if(kept, [&](pid_t reader) {
    if (!is_shell(reader) && means_to_save(reader, signal)) return false;
    return std::ranges::any_of(processes,
                               [&](pid_t writer) { return reads_output_of(reader, writer); });
  });
  return kept.empty() ? processes : kept;
}

/// A shell starts a background command with SIGQUIT ignored. Bash also ignores it for itself.
bool runs_in_background(pid_t pid) {
  return ignores(pid, SIGQUIT) && (!is_shell(pid) || ignores(pid, SIGINT));
}

/// Leaves out the thread that our hook adds to a Python process.
size_t own_thread_count(pid_t pid) {
  const auto threads = device_probe::SystemFiles().list(proc_path(pid, "task"));
  return std::ranges::count_if(threads, [&](const std::string& thread) {
    return proc_text(pid, sformat("task/{}/comm", thread)) != "hvdrun-hook";
  });
}

/// A wrapper that may be relaying the program's output, possibly in a second thread, must keep
/// running.
bool can_be_suspended(const Node& wrapper) {
  const auto captures = [&](const Node& child) {
    return captures_output_of(wrapper.pid, child.pid);
  };
  if (std::ranges::any_of(wrapper.wrapped, captures)) return false;
  return is_shell(wrapper.pid) ||
         (waits_for_child(wrapper.pid) && own_thread_count(wrapper.pid) == 1);
}

}  // namespace

bool is_shell(pid_t pid) {
  return protocol::matches_any(device_probe::SystemFiles().link_name(proc_path(pid, "exe")),
                               kShells);
}

bool ignores(pid_t pid, int signal) { return mask_has(pid, "SigIgn:", signal); }

Recipients recipients_of_stop(const std::vector<ProcessEntry>& rank, int signal) {
  const std::vector<Node> trees = trees_of(rank, signal);
  Recipients recipients;
  const auto add = [&](const Node& node) {
    recipients.processes.push_back(node.pid);
    return true;
  };
  Handlers handlers;
  if (!find_handlers(trees, signal, handlers)) walk(trees, add);
  for (const Node* handler : handlers.innermost) {
    add(*handler);
    // A shell runs its trap only once its foreground command has ended.
    walk(handler->wrapped,
         [&](const Node& node) { return !runs_in_background(node.pid) && add(node); });
  }
  recipients.processes = without_filters(recipients.processes, signal);

  for (const Node* wrapper : handlers.wrappers_above) {
    (can_be_suspended(*wrapper) ? recipients.idle_wrappers : recipients.busy_wrappers)
        .push_back(wrapper->pid);
  }
  return recipients;
}

std::vector<pid_t> recipients_of_warning(const std::vector<ProcessEntry>& rank, int signal) {
  const std::vector<Node> trees = trees_of(rank, signal);
  std::vector<pid_t> recipients;
  Handlers handlers;
  if (!find_handlers(trees, signal, handlers)) {
    // Nothing expects the signal. It has its default effect, as it would without a wrapper.
    walk(trees, [&](const Node& node) {
      if (is_shell(node.pid) && !node.wrapped.empty()) return true;
      recipients.push_back(node.pid);
      return false;
    });
  }
  for (const Node* handler : handlers.innermost) recipients.push_back(handler->pid);
  return without_filters(recipients, signal);
}

std::vector<pid_t> wrapper_shells(const std::vector<ProcessEntry>& rank, int signal) {
  std::vector<pid_t> shells;
  walk(trees_of(rank, signal), [&](const Node& node) {
    if (is_shell(node.pid)) shells.push_back(node.pid);
    return true;
  });
  return shells;
}

}  // namespace hvdrun::agent
