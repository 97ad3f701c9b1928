#pragma once

#include <cstddef>
#include <string_view>
#include <type_traits>

#include "device_probe/declarations/function.h"

/// Compares our declarations with a vendor's while compiling. See test_declarations.py.
namespace abi_check {

template <typename T>
constexpr bool kIsWhole = std::is_integral_v<T> || std::is_enum_v<T>;

template <typename T>
constexpr bool kIsOpaque = !requires { sizeof(T); };

/// Whether a value of one type can stand for one of the other in a C call. Our untyped pointer
/// matches any pointer.
template <typename Ours, typename Theirs>
constexpr bool alike() {
  if constexpr (std::is_pointer_v<Ours> != std::is_pointer_v<Theirs>) {
    return false;
  } else if constexpr (std::is_pointer_v<Ours>) {
    using OurTarget = std::remove_cv_t<std::remove_pointer_t<Ours>>;
    using TheirTarget = std::remove_cv_t<std::remove_pointer_t<Theirs>>;
    if constexpr (std::is_void_v<OurTarget>) {
      return true;
    } else if constexpr (std::is_void_v<TheirTarget>) {
      return false;
    } else if constexpr (kIsOpaque<OurTarget> || kIsOpaque<TheirTarget>) {
      return kIsOpaque<OurTarget> && kIsOpaque<TheirTarget>;
    } else {
      return sizeof(OurTarget) == sizeof(TheirTarget);
    }
  } else {
    return sizeof(Ours) == sizeof(Theirs) && kIsWhole<Ours> == kIsWhole<Theirs>;
  }
}

template <typename Ours, typename Theirs>
constexpr bool kSameSignature = false;

template <typename OurResult, typename... Ours, typename TheirResult, typename... Theirs>
  requires(sizeof...(Ours) == sizeof...(Theirs))
constexpr bool kSameSignature<OurResult (*)(Ours...), TheirResult (*)(Theirs...)> =
    alike<OurResult, TheirResult>() && (alike<Ours, Theirs>() && ...);

template <typename Theirs, typename Ours>
constexpr bool declares(hvdrun::device_probe::Function<Ours> ours, std::string_view name) {
  return ours.name == name && kSameSignature<Ours*, Theirs>;
}

}  // namespace abi_check

#define SAME_FUNCTION(ours, theirs) \
  static_assert(abi_check::declares<decltype(&(theirs))>(ours, #theirs))
#define SAME_SIGNATURE(ours, theirs) \
  static_assert(abi_check::kSameSignature<decltype(ours), decltype(&(theirs))>)
#define SAME_NUMBER(ours, theirs) \
  static_assert(static_cast<long long>(ours) == static_cast<long long>(theirs))
#define SAME_FIELD(Ours, ours, Theirs, theirs)                      \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) && \
                sizeof(Ours::ours) == sizeof(Theirs::theirs))
