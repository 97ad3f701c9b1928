#include "launcher/agent/processes/program_fault.h"

#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <cstring>

#include "base/fd.h"
#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"

namespace hvdrun::agent {
namespace {

using Fault = std::optional<ProgramFault>;
using protocol::Environment;

constexpr int kMostInterpreters = 4;  // The kernel follows no longer chain of #! lines.
constexpr size_t kHeadBytes = 4096;

ProgramLookup look_up(const std::string& program, const Environment& variables, int depth);

/// Why the file's path, type, mode or mount prevents running it, if it does.
Fault access_fault(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) {
    if (errno == EACCES) return {{kCannotRun, "a folder on its path is closed to this user"}};
    if (errno != ENOENT && errno != ENOTDIR) return {{kCannotRun, errno_text()}};
    char target[PATH_MAX] = {};
    if (::readlink(path.c_str(), target, sizeof target - 1) <= 0) {
      return {{kNotFound, "there is no such file"}};
    }
    return {{kNotFound, sformat("{} is a broken link to {}", path, in_quotes(target))}};
  }
  if (S_ISDIR(status.st_mode)) return {{kCannotRun, "it is a folder"}};
  if (!S_ISREG(status.st_mode)) return {{kCannotRun, "it is not a regular file"}};
  if (::access(path.c_str(), X_OK) == 0) return {};
  struct statvfs mount{};
  if (::statvfs(path.c_str(), &mount) == 0 && (mount.f_flag & ST_NOEXEC) != 0) {
    return {{kCannotRun,
             path + " is on a file system mounted with noexec; move it, or name its interpreter"}};
  }
  return {{kCannotRun, path + " is not executable; chmod +x it, or name its interpreter"}};
}

/// Returns fewer bytes at the end of the file, and none if it cannot be read.
std::string read_part(const std::string& path, uint64_t offset, size_t size) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string bytes(size, '\0');
  bytes.resize(
      std::max<ssize_t>(::pread(file.get(), bytes.data(), size, static_cast<off_t>(offset)), 0));
  return bytes;
}

/// Bytes of the record that lie past the end of the file read as zeros.
template <typename Record>
Record read_record(const std::string& path, uint64_t offset = 0) {
  Record record{};
  const std::string bytes = read_part(path, offset, sizeof record);
  std::memcpy(&record, bytes.data(), bytes.size());
  return record;
}

/// Whether the kernel can execute a file of a foreign format, as when an emulator is registered.
/// The test uses a traced child, which stops before the program's first instruction.
bool kernel_accepts(const std::string& path) {
  const pid_t pid = ::fork();
  if (pid == 0) {
    if (::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0) {
      ::execl(path.c_str(), path.c_str(), nullptr);
    }
    ::_exit(1);
  }
  int status = 0;
  if (pid < 0 || ::waitpid(pid, &status, 0) != pid || !WIFSTOPPED(status)) return false;
  ::kill(pid, SIGKILL);
  ::waitpid(pid, nullptr, 0);
  return true;
}

std::string machine_name(int machine) {
  constexpr std::pair<int, const char*> kNames[] = {{EM_X86_64, "x86-64"},  {EM_AARCH64, "AArch64"},
                                                    {EM_386, "32-bit x86"}, {EM_ARM, "32-bit ARM"},
                                                    {EM_PPC64, "POWER"},    {EM_RISCV, "RISC-V"}};
  for (const auto& [number, name] : kNames) {
    if (number == machine) return name;
  }
  return sformat("ELF machine {}", machine);
}

Fault elf_fault(const std::string& path) {
  const auto header = read_record<ElfW(Ehdr)>(path);
  const auto own = read_record<ElfW(Ehdr)>("/proc/self/exe");
  if (header.e_machine != own.e_machine && header.e_machine != EM_NONE) {
    if (kernel_accepts(path)) return {};
    return {{kCannotRun, sformat("it is built for {}, but this host is {}",
                                 machine_name(header.e_machine), machine_name(own.e_machine))}};
  }
  if (header.e_type != ET_EXEC && header.e_type != ET_DYN) {
    return {{kCannotRun, "it is an ELF file, but not a program"}};
  }
  if (header.e_ident[EI_CLASS] != own.e_ident[EI_CLASS]) return {};
  for (size_t i = 0; i < header.e_phnum; ++i) {
    const auto segment = read_record<ElfW(Phdr)>(path, header.e_phoff + i * header.e_phentsize);
    if (segment.p_type != PT_INTERP) continue;
    std::string loader = read_part(path, segment.p_offset, PATH_MAX);
    loader.resize(std::strlen(loader.c_str()));
    if (::access(loader.c_str(), F_OK) == 0) return {};
    return {{kNotFound, sformat("its ELF loader {} is missing; it was built for another system",
                                in_quotes(loader))}};
  }
  return {};
}

/// `line` is what follows "#!". The kernel splits it into an interpreter and one argument.
Fault interpreter_fault(std::string_view line, const Environment& variables, int depth) {
  // Perl and `env -S` take the carriage return for white space.
  const bool ignores_return = contains(line, "perl -") || contains(line, "env -S");
  if (line.ends_with('\r') && !ignores_return) {
    return {{kNotFound, "its #! line ends in a carriage return (CRLF); convert it with dos2unix"}};
  }
  line = trim(line);
  if (line.empty()) return {};
  if (depth >= kMostInterpreters) return {{kCannotRun, "its #! lines are nested too deeply"}};
  std::string name(line.substr(0, line.find_first_of(" \t")));
  const std::string argument(trim(line.substr(name.size())));
  Fault fault = look_up(contains(name, "/") ? name : "./" + name, variables, depth + 1).fault;
  if (!fault && name.ends_with("/env") && !argument.empty() && !argument.starts_with('-') &&
      !contains(argument, "=")) {
    name = argument;
    fault = split(name).size() > 1
                ? ProgramFault{kNotFound, "env takes all of that for one name; write env -S"}
                : look_up(name, variables, depth + 1).fault;
  }
  if (!fault) return {};
  return {{fault->status, sformat("the interpreter on its #! line, {}, cannot run: {}",
                                  in_quotes(name), fault->reason)}};
}

bool looks_like_python(const std::string& path, std::string_view head) {
  if (path.ends_with(".py")) return true;
  const auto lines = split(head, "\r\n");
  const auto first = std::ranges::find_if(lines, [](auto line) { return !line.starts_with('#'); });
  return first != lines.end() && (first->starts_with("import ") || first->starts_with("\"\"\"") ||
                                  (first->starts_with("from ") && contains(*first, " import ")));
}

/// Text that has no #! line and does not look like Python is fine: as in a shell, /bin/sh runs it.
Fault content_fault(const std::string& path, const Environment& variables, int depth) {
  const std::string head = read_part(path, 0, kHeadBytes);
  const std::string first_line = head.substr(0, head.find('\n'));
  if (head.starts_with("#!")) return interpreter_fault(first_line.substr(2), variables, depth);
  if (head.starts_with(ELFMAG)) return elf_fault(path);
  const char* reason = nullptr;
  if (head.starts_with("\xEF\xBB\xBF#!")) {
    reason = "a byte order mark hides its #! line; save it as UTF-8 without one";
  } else if (first_line.find('\0') != std::string::npos) {
    reason = "it is neither a Linux program nor a script";
  } else if (looks_like_python(path, head)) {
    reason = "it has no #! line; add #!/usr/bin/env python, or put python in front of it";
  }
  if (!reason || kernel_accepts(path)) return {};
  return {{kCannotRun, reason}};
}

/// For a name that is not on PATH.
std::string likely_fix(const std::string& program) {
  struct stat status{};
  if (::stat(program.c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
    if (!access_fault(program)) return "; for the file in this folder, write ./" + program;
    return sformat("; name its interpreter, as in: {} {}",
                   program.ends_with(".sh") ? "bash" : "python", program);
  }
  return contains(program, " ") ? "; leave out the quotes, or use sh -c" : "";
}

ProgramLookup look_up(const std::string& program, const Environment& variables, int depth) {
  if (contains(program, "/")) {
    Fault fault = access_fault(program);
    if (!fault) return {program, content_fault(program, variables, depth)};
    if (fault->status == kNotFound) fault->reason += likely_fix(program);
    return {"", fault};
  }
  const auto path = variables.find("PATH");
  Fault first;
  for (const std::string& folder :
       split_at(path != variables.end() ? path->second : "/bin:/usr/bin", ':')) {
    const std::string candidate = (folder.empty() ? "." : folder) + "/" + program;
    struct stat status{};
    if (::lstat(candidate.c_str(), &status) != 0 || S_ISDIR(status.st_mode)) continue;
    const Fault fault = access_fault(candidate);
    if (!fault) return {candidate, content_fault(candidate, variables, depth)};
    if (!first) first = fault;
  }
  return {"", first.value_or(ProgramFault{
                  kNotFound, "it is not in any folder on PATH" + likely_fix(program)})};
}

}  // namespace

ProgramLookup look_up_program(const std::string& program, const Environment& variables) {
  return look_up(program, variables, 0);
}

}  // namespace hvdrun::agent
