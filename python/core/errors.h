#pragma once

#include <Python.h>
#include <hvdrun/hvdrun.h>

#include <cstddef>

namespace hvdrun::python {

/// Sets the Python exception that Horovod raises for `status`, with hvdrun_last_error() as its
/// message.
std::nullptr_t raise_status(hvdrun_status status);

/// Sets a Python exception of `type`, with hvdrun_last_error() as its message.
std::nullptr_t raise_last_error(PyObject* type);

}  // namespace hvdrun::python
