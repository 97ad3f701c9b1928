#include "device_probe/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <filesystem>
#include <utility>

#include "base/paths.h"

namespace hvdrun::device_probe {

SharedLibrary::SharedLibrary(const std::vector<std::string>& names) {
  for (const int only_loaded : {RTLD_NOLOAD, 0}) {
    for (const std::string& name : names) {
      handle_ = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL | only_loaded);
      if (handle_ != nullptr) {
        name_ = name;
        return;
      }
      const char* why = dlerror();
      if (only_loaded != 0 || why == nullptr || broken_) continue;
      broken_ = !std::string_view(why).starts_with(name + ": cannot open shared object file");
      error_ = broken_ ? name + " does not load: " + why : names.front() + " was not found";
    }
  }
}

void SharedLibrary::unload() {
  if (handle_ != nullptr) dlclose(std::exchange(handle_, nullptr));
}

void* SharedLibrary::address(const char* symbol) const {
  return handle_ != nullptr ? dlsym(handle_, symbol) : nullptr;
}

std::string plugin_folder() {
  Dl_info self{};
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&plugin_folder), &self, reinterpret_cast<void**>(&object),
          RTLD_DL_LINKMAP);
  // The loader gives a name to each library, and none to the program.
  if (object != nullptr && object->l_name[0] != '\0')
    return std::filesystem::path(object->l_name).parent_path();
  return std::filesystem::path(own_executable()).parent_path().parent_path() / "lib";
}

std::vector<std::string> rocm_library_names(const std::string& stem,
                                            const std::vector<int>& versions) {
  const char* root = std::getenv("ROCM_PATH");
  const std::string folder = std::string(root != nullptr ? root : "/opt/rocm") + "/lib/";
  std::vector<std::string> names;
  for (const std::string& prefix : {std::string(), folder}) {
    for (const int version : versions) {
      names.push_back(prefix + stem + "." + std::to_string(version));
    }
    names.push_back(prefix + stem);
  }
  return names;
}

}  // namespace hvdrun::device_probe
