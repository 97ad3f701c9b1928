// The module's functions that concern the whole job: see _core.pyi.
#pragma once

#include <Python.h>
#include <hvdrun/hvdrun.h>

#include <functional>

namespace hvdrun::python {

/// Calls `leave` with a timeout in milliseconds, without the GIL, until it returns something other
/// than HVDRUN_PENDING. Runs Python's signal handlers between calls.
PyObject* finish_leaving(const std::function<hvdrun_status(int32_t)>& leave);

PyObject* init(PyObject* module, PyObject* args);
PyObject* shutdown(PyObject* module, PyObject* unused);
PyObject* getenv(PyObject* module, PyObject* args);
PyObject* get(PyObject* module, PyObject* property);
PyObject* process_set_ids(PyObject* module, PyObject* unused);
PyObject* process_set_ranks(PyObject* module, PyObject* id);
PyObject* derive_key(PyObject* module, PyObject* args);
PyObject* broadcast_count(PyObject* module, PyObject* unused);
PyObject* join_count(PyObject* module, PyObject* unused);
PyObject* start_timeline(PyObject* module, PyObject* args);
PyObject* stop_timeline(PyObject* module, PyObject* unused);
PyObject* elastic_state(PyObject* module, PyObject* unused);
PyObject* elastic_report(PyObject* module, PyObject* args);
PyObject* elastic_finish(PyObject* module, PyObject* unused);

}  // namespace hvdrun::python
