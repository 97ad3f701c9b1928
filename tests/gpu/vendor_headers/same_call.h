#pragma once

// test_driver.py compiles the files in this folder with the vendors' real headers.

#include <string_view>
#include <type_traits>

#include "runtime/gpu/driver/vendor_calls.h"

/// Whether a caller can pass one type for the other. A handle is a void* to us, and so is an
/// address on the device, which CUDA holds in an integer.
template <typename Ours, typename Theirs>
constexpr bool same_argument() {
  if constexpr (std::is_pointer_v<Ours> && !std::is_void_v<std::remove_pointer_t<Ours>>) {
    return std::is_pointer_v<Theirs> &&
           same_argument<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  } else {
    return sizeof(Ours) == sizeof(Theirs) && std::is_scalar_v<Theirs> &&
           !std::is_floating_point_v<Theirs>;
  }
}

template <typename... Ours, typename Result, typename... Theirs>
constexpr bool same_call(int (*)(Ours...), Result (*)(Theirs...)) {
  return same_argument<int, Result>() && (same_argument<Ours, Theirs>() && ...);
}

#define EXPANDED(name) #name

/// A header replaces a function's name by a macro when it has a later version of the function.
#define CHECK_NAMED(text, name, ...)                       \
  static_assert(std::string_view(text) == EXPANDED(name)); \
  static_assert(same_call(static_cast<int (*)(__VA_ARGS__)>(nullptr), decltype(&name){}), text);
#define CHECK(name, ...) CHECK_NAMED(#name, name, __VA_ARGS__)
#define CHECK_CUDA(ours, cuda, hip, ...) CHECK_NAMED(#cuda, cuda, __VA_ARGS__)
#define CHECK_HIP(ours, cuda, hip, ...) CHECK_NAMED(#hip, hip, __VA_ARGS__)
