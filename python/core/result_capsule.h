#pragma once

#include <Python.h>
#include <hvdrun/hvdrun.h>

#include <memory>

namespace hvdrun::python {

/// Returns a DLPack capsule for a `result` on the CPU. The capsule keeps `handle`, which owns the
/// memory, alive. Its consumer may free it on any thread, with or without the GIL.
PyObject* make_result_capsule(std::shared_ptr<hvdrun_request> handle, const hvdrun_tensor& result);

}  // namespace hvdrun::python
