// A double of NVRTC (of the release DOUBLE_NVRTC_VERSION) and of hipRTC. It refuses the targets
// that the real ones refuse, and its output only says what it is for.

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "../settings.h"

#define API extern "C" __attribute__((visibility("default")))

namespace {

constexpr int kInvalidOption = 5;
constexpr int kCompilationFailed = 6;
const std::string kMark = "\n// made by a double\n";

struct Program {
  std::string source;
  std::string log;
  std::string binary;
  std::string ptx;
};

int version() { return doubles::setting("DOUBLE_NVRTC_VERSION", 13000); }

std::vector<int> architectures() {
  if (version() >= 13000) return {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};
  std::vector<int> known = {50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90};
  if (version() >= 12080) known.insert(known.end(), {100, 101, 120});
  return known;
}

int create(Program** program, const char* source) {
  *program = new Program{.source = source};
  return 0;
}

int destroy(Program** program) {
  delete *program;
  *program = nullptr;
  return 0;
}

int size_of(const std::string& text, size_t* size) {
  *size = text.size() + 1;
  return 0;
}

int read(const std::string& text, char* to) {
  std::memcpy(to, text.c_str(), text.size() + 1);
  return 0;
}

std::string option(int count, const char** options, const std::string& prefix) {
  for (const std::string given : std::vector(options, options + count)) {
    if (given.starts_with(prefix)) return given.substr(prefix.size());
  }
  return "";
}

int check_source(Program* program) {
  if (program->source.find("\n#include") == std::string::npos) return 0;
  program->log = "catastrophic error: could not open source file\n";
  return kCompilationFailed;
}

}  // namespace

#define SHARED_CALLS(prefix)                                                             \
  API int prefix##CreateProgram(Program** program, const char* source, const char*, int, \
                                const char**, const char**) {                            \
    return create(program, source);                                                      \
  }                                                                                      \
  API int prefix##DestroyProgram(Program** program) { return destroy(program); }         \
  API int prefix##GetProgramLogSize(Program* program, size_t* size) {                    \
    return size_of(program->log, size);                                                  \
  }                                                                                      \
  API int prefix##GetProgramLog(Program* program, char* to) { return read(program->log, to); }

SHARED_CALLS(nvrtc)
SHARED_CALLS(hiprtc)

API int nvrtcVersion(int* major, int* minor) {
  *major = version() / 1000;
  *minor = version() % 1000 / 10;
  return 0;
}

API int nvrtcGetNumSupportedArchs(int* count) {
  *count = static_cast<int>(architectures().size());
  return 0;
}

API int nvrtcGetSupportedArchs(int* list) {
  std::ranges::copy(architectures(), list);
  return 0;
}

API int nvrtcCompileProgram(Program* program, int count, const char** options) {
  const std::string target = option(count, options, "--gpu-architecture=");
  const std::string number = target.substr(target.find('_') + 1);
  if (target.empty() || std::ranges::count(architectures(), std::stoi(number)) == 0) {
    program->log = "nvrtc: error: invalid value for --gpu-architecture (-arch)\n";
    return kInvalidOption;
  }
  program->ptx = kMark + ".version " + std::to_string(version() / 1000 - 4) + "." +
                 std::to_string(version() % 1000 / 10) + "\n.target sm_" + number;
  if (target.starts_with("sm_")) {
    program->binary = "cubin " + target + " of CUDA " + std::to_string(version() / 1000) + kMark;
  }
  return check_source(program);
}

API int nvrtcGetCUBINSize(Program* program, size_t* size) { return size_of(program->binary, size); }
API int nvrtcGetCUBIN(Program* program, char* to) { return read(program->binary, to); }
API int nvrtcGetPTXSize(Program* program, size_t* size) { return size_of(program->ptx, size); }
API int nvrtcGetPTX(Program* program, char* to) { return read(program->ptx, to); }

API int hiprtcVersion(int* major, int* minor) {
  *major = 9;
  *minor = 0;
  return 0;
}

API int hiprtcCompileProgram(Program* program, int count, const char** options) {
  const std::string target = option(count, options, "--offload-arch=");
  const std::string processor = target.substr(0, target.find(':'));
  if (processor != "gfx90a" && processor != "gfx942") {
    program->log = "warning: one thing\nclang: error: invalid target ID '" + target + "'\n";
    return kCompilationFailed;
  }
  program->binary = "amdgcn-amd-amdhsa--" + target + kMark;
  return check_source(program);
}

API int hiprtcGetCodeSize(Program* program, size_t* size) { return size_of(program->binary, size); }
API int hiprtcGetCode(Program* program, char* to) { return read(program->binary, to); }
