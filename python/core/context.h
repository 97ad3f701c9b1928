// Opening and leaving contexts, which Python holds as capsules. See hvdrun/contexts.h.
#pragma once

#include <Python.h>
#include <hvdrun/contexts.h>

namespace hvdrun::python {

PyObject* open_context(PyObject* module, PyObject* args);
PyObject* leave_context(PyObject* module, PyObject* args);
PyObject* abort_context(PyObject* module, PyObject* capsule);
PyObject* exit_contexts(PyObject* module, PyObject* status);

/// Returns null, with a Python exception set, if `capsule` does not hold a context.
hvdrun_context read_context(PyObject* capsule);

}  // namespace hvdrun::python
