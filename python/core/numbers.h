// Gives Python the numbers of the C API by name, so that it repeats none of them.
#pragma once

#include <Python.h>

namespace hvdrun::python {

/// Adds the tables that _core.pyi lists to `module`.
bool add_numbers(PyObject* module);

}  // namespace hvdrun::python
