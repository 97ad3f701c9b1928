// Helps hvdrun.common.exit_status to see the status that a script passes to sys.exit.
#pragma once

#include <Python.h>

namespace hvdrun::python {

/// Makes sys.exit always create a SystemExit object. Before Python 3.12 it creates one only if
/// something catches the exception. This replaces the C function behind sys.exit, so it also
/// affects references to sys.exit that were taken earlier.
PyObject* make_exit_raise_an_object(PyObject* module, PyObject* unused);

}  // namespace hvdrun::python
