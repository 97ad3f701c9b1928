// Exports the C API's constants to Python by name, so that Python code does not duplicate their
// values.
#pragma once

#include <Python.h>

namespace hvdrun::python {

/// Adds the tables that _core.pyi lists to `module`.
bool add_numbers(PyObject* module);

}  // namespace hvdrun::python
