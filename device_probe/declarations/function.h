#pragma once

/// The parts of the vendors' interfaces that the probe uses. They are declared here so that the
/// build needs no vendor's header; tests/device_probe/declarations compares them with those.
namespace hvdrun::device_probe {

/// A C function that SharedLibrary::call() looks up by name.
template <typename Signature>
struct Function {
  const char* name;
};

}  // namespace hvdrun::device_probe
