#pragma once

/// This folder declares the parts of the vendors' APIs that the probe uses, so that the build needs
/// no vendor's header. tests/device_probe/declarations checks them against the real headers.
namespace hvdrun::device_probe {

/// A C function that SharedLibrary::call() looks up by name.
template <typename Signature>
struct Function {
  const char* name;
};

}  // namespace hvdrun::device_probe
