#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <string_view>

namespace hvdrun {

/// The exit status for an InputError.
inline constexpr int kBadInputStatus = 2;

/// An error whose cause is outside hvdrun's code. The message says what failed and where and, on an
/// indented second line, what to do next.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Bad usage or input from the user. The launcher exits with status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

/// The system's text for an errno value. Thread-safe.
std::string errno_text(int code = errno);

/// Throws Error("<what>: <the system's text>").
[[noreturn]] void throw_errno(std::string_view what, int code = errno);

[[noreturn]] void check_failed(const char* condition, const char* file, int line);

}  // namespace hvdrun

/// Aborts if `condition` is false, in every build type. Use it only for bugs in hvdrun.
#define HVDRUN_CHECK(condition) \
  ((condition) ? (void)0 : ::hvdrun::check_failed(#condition, __FILE__, __LINE__))
