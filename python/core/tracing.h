// Ranges for a framework's profiler, around submissions and waits. Everything here needs the GIL.
#pragma once

#include <Python.h>

#include <string_view>

namespace hvdrun::python {

PyObject* set_tracer(PyObject* module, PyObject* args);

/// Whether a profiler is recording. It costs one look-up in a dictionary.
bool is_tracing();

/// Begins the range "hvdrun::<verb><subject>". On failure, returns null without setting an
/// exception, so that tracing never fails an operation.
PyObject* begin_range(std::string_view verb, std::string_view subject);

/// Ends and releases `range`, unless it is null. An exception that is set stays set.
void end_range(PyObject* range);

}  // namespace hvdrun::python
