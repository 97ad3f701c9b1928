#pragma once

#include <Python.h>
#include <hvdrun/hvdrun.h>

#include <memory>

namespace hvdrun::python {

/// A DLPack capsule for a `result` on the CPU, which keeps the `handle` that owns the memory. Its
/// consumer may free it on any thread, with or without the GIL.
PyObject* make_result_capsule(std::shared_ptr<hvdrun_request> handle, const hvdrun_tensor& result);

}  // namespace hvdrun::python
