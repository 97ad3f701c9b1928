#include "launcher/agent/mpi/installation.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "base/fd.h"
#include "base/paths.h"
#include "base/text.h"

namespace hvdrun::mpi {
namespace {

using protocol::Environment;

std::string value_of(const Environment& environment, const char* name) {
  const auto found = environment.find(name);
  return found == environment.end() ? "" : found->second;
}

std::string find_on_path(const std::string& name, const Environment& environment) {
  return find_program(name, value_of(environment, "PATH"));
}

std::string folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash);
}

std::string real_path(const std::string& path) {
  char buffer[PATH_MAX];
  return ::realpath(path.c_str(), buffer) ? buffer : path;
}

bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

bool file_contains(const std::string& path, std::string_view text) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) return false;
  void* bytes = ::mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (bytes == MAP_FAILED) return false;
  const bool found = ::memmem(bytes, status.st_size, text.data(), text.size()) != nullptr;
  ::munmap(bytes, status.st_size);
  return found;
}

/// Where a Python looks for packages, in its order.
std::vector<std::string> package_folders(const std::string& python,
                                         const Environment& environment) {
  std::vector<std::string> folders = split_copy(value_of(environment, "PYTHONPATH"), ":");
  if (python.empty()) return folders;
  const std::string real = real_path(python);
  std::string version = real.substr(real.rfind('/') + 1);
  if (!version.starts_with("python3.")) version = "python3.*";

  const auto add = [&](const std::string& prefix) {
    for (auto& folder : expand_glob(prefix + "/lib*/" + version + "/*-packages")) {
      folders.push_back(std::move(folder));
    }
  };
  const std::string prefix = folder_of(python) + "/..";
  if (const auto virtual_environment = read_file(prefix + "/pyvenv.cfg")) {
    add(prefix);
    if (!contains(*virtual_environment, "site-packages = true")) return folders;
  }
  add(value_of(environment, "HOME") + "/.local");
  const std::string base = folder_of(folder_of(real));
  if (base == "/usr") add("/usr/local");
  add(base);
  return folders;
}

}  // namespace

std::string find_python(const std::string& program, const Environment& environment) {
  const auto is_python = [](const std::string& path) {
    // `hvdrun check` runs the result, which must not be a script such as python_job.sh.
    const std::string name = path.substr(path.rfind('/') + 1);
    return protocol::matches_any(
        name, "python python3 python3.[0-9] python3.[0-9][0-9] python3.[0-9][0-9][dt]");
  };
  if (is_python(program)) return program;
  char head[256] = {};
  const Fd file(::open(program.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (::read(file.get(), head, sizeof head - 1) > 2 && std::string_view(head).starts_with("#!")) {
    for (const auto& word :
         split_copy(std::string(head + 2, std::strcspn(head + 2, "\n")), " \t\r")) {
      if (is_python(word)) return find_on_path(word, environment);
    }
  }
  const std::string python = find_on_path("python", environment);
  return python.empty() ? find_on_path("python3", environment) : python;
}

std::string find_mpirun(const std::string& program, const Environment& environment) {
  if (const std::string chosen = value_of(environment, "HVDRUN_MPIRUN"); !chosen.empty()) {
    return find_on_path(chosen, environment);
  }
  const auto is_programs = [&](const auto& folder) {
    return real_path(folder) == real_path(folder_of(program));
  };
  std::vector<std::string> names = {"mpirun", "mpiexec"};
  if (!program.empty() &&
      std::ranges::none_of(split_copy(value_of(environment, "PATH"), ":"), is_programs)) {
    names.insert(names.begin(), real_path(folder_of(program)) + "/mpirun");
  }
  for (const auto& name : names) {
    if (std::string path = find_on_path(name, environment); !path.empty()) return path;
  }
  return "";
}

std::string find_library(const std::string& mpirun) {
  const std::string prefix = folder_of(folder_of(real_path(mpirun)));
  if (prefix == "/usr") return "";  // /usr may hold several MPI installations.
  for (const char* folder : {"/lib/", "/lib/release/", "/lib64/"}) {
    for (const char* name : {"libmpi.so.40", "libmpi.so.12"}) {
      if (exists(prefix + folder + name)) return prefix + folder + name;
    }
  }
  return "";
}

bool has_mpi_only_horovod(const std::string& program, const Environment& environment) {
  for (const auto& folder : package_folders(find_python(program, environment), environment)) {
    if (!exists(folder + "/horovod/__init__.py")) continue;
    // All of one installation's extensions are built alike. The class's name is in the run-time
    // type information, so stripping keeps it. Our alias package has no such extension.
    const auto extensions = expand_glob(folder + "/horovod/*/mpi_lib*.so");
    return !extensions.empty() && !file_contains(extensions.front(), "GlooController");
  }
  return false;
}

}  // namespace hvdrun::mpi
