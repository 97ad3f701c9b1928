#pragma once

#include <string>
#include <type_traits>
#include <vector>

#include "base/error.h"
#include "device_probe/declarations/function.h"

namespace hvdrun::device_probe {

/// A library loaded at run time. The destructor does not unload it, because drivers leave threads
/// and exit handlers behind.
class SharedLibrary {
 public:
  /// Opens the first of `names` that this process has loaded already, or else the first that loads.
  explicit SharedLibrary(const std::vector<std::string>& names);

  explicit operator bool() const { return handle_ != nullptr; }
  [[nodiscard]] const std::string& name() const { return name_; }
  /// Why none of the names could be loaded.
  [[nodiscard]] const std::string& error() const { return error_; }
  /// Whether a file was found but failed to load, for example because a dependency is missing.
  [[nodiscard]] bool broken() const { return broken_; }

  /// Call this only if the library has started no threads and registered no handlers. The library
  /// stays loaded if other code has loaded it too.
  void unload();

  /// Returns null if the symbol is missing.
  template <typename Signature>
  Signature* find(const char* symbol) const {
    return reinterpret_cast<Signature*>(address(symbol));
  }

  /// Throws Error if the symbol is missing.
  template <typename Signature>
  Signature* require(const char* symbol) const {
    Signature* function = find<Signature>(symbol);
    if (function == nullptr) throw Error(name_ + " has no " + symbol);
    return function;
  }

  /// Calls a C function that returns a status. The arguments must have its exact types.
  template <typename... Args>
  int call(const char* symbol, Args... args) const {
    return require<int(Args...)>(symbol)(args...);
  }

  /// Throws Error if the function is missing.
  template <typename Result, typename... Args>
  Result call(Function<Result(Args...)> function, std::type_identity_t<Args>... args) const {
    return require<Result(Args...)>(function.name)(args...);
  }

  /// As call(), but a missing function gives -1.
  template <typename... Args>
  int try_call(Function<int(Args...)> function, std::type_identity_t<Args>... args) const {
    auto* found = find<int(Args...)>(function.name);
    return found != nullptr ? found(args...) : -1;
  }

 private:
  [[nodiscard]] void* address(const char* symbol) const;

  void* handle_ = nullptr;
  std::string name_;
  std::string error_;
  bool broken_ = false;
};

/// The folder of libhvdrun.so, which also has the MPI shims. For a program in
/// PREFIX/bin that links the runtime statically, such as hvdrun-bench, it is PREFIX/lib.
std::string plugin_folder();

/// Returns the names to try for a ROCm library such as "librccl.so": with each of `versions` as a
/// suffix and then with none, first on the loader's path and then under $ROCM_PATH or /opt/rocm.
std::vector<std::string> rocm_library_names(const std::string& stem,
                                            const std::vector<int>& versions);

}  // namespace hvdrun::device_probe
