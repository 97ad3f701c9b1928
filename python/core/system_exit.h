// Helps hvdrun.common.exit_status to see the status that a script passes to sys.exit.
#pragma once

#include <Python.h>

namespace hvdrun::python {

/// Before Python 3.12, sys.exit creates no SystemExit object unless something catches it. This
/// makes it always create one. It changes the C function behind sys.exit, so it also covers
/// references that were taken earlier.
PyObject* make_exit_raise_an_object(PyObject* module, PyObject* unused);

}  // namespace hvdrun::python
