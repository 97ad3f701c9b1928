#include "runtime/gpu/driver/loaded_libraries.h"

#include <link.h>

#include <algorithm>
#include <string>

namespace hvdrun::gpu {
namespace {

bool is_copy_of(std::string_view stem, std::string_view name) {
  if (!name.starts_with(stem)) return false;
  name.remove_prefix(stem.size());
  if (name.starts_with('-')) {
    name.remove_prefix(std::min(name.find_first_not_of("0123456789abcdef", 1), name.size()));
  }
  return name.starts_with(".so");
}

}  // namespace

std::vector<std::filesystem::path> loaded_libraries(std::string_view stem) {
  std::vector<std::filesystem::path> files;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t, void* list) {
        static_cast<decltype(files)*>(list)->emplace_back(object->dlpi_name);
        return 0;
      },
      &files);
  std::erase_if(files,
                [&](const auto& file) { return !is_copy_of(stem, file.filename().native()); });
  return files;
}

}  // namespace hvdrun::gpu
