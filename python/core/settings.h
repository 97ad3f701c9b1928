// Lets Python read its settings with the parsers that the runtime and the launcher use.
#pragma once

#include <Python.h>

namespace hvdrun::python {

/// Both take a variable's name and its value as bytes, and raise ValueError.
PyObject* read_switch(PyObject* module, PyObject* args);
PyObject* read_seconds(PyObject* module, PyObject* args);

}  // namespace hvdrun::python
