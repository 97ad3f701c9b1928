// The Python object for one submitted operation. Everything here needs the GIL.
//
// Python ends a daemon thread that retakes the GIL at exit by unwinding its stack. So the GIL is
// never retaken in a destructor, and no object on the stack of a waiting call owns a Python object.
#pragma once

#include <Python.h>
#include <hvdrun/hvdrun.h>

#include <string>

namespace hvdrun::python {

/// How long a wait runs before Python's signal handlers get a turn.
inline constexpr int32_t kSignalCheckMs = 100;

/// Creates the Request type and adds it to `module`.
bool add_request_type(PyObject* module);

/// Takes over `handle`, whose last known `status` is given. `inputs` and `outputs` own the tensors'
/// memory, and are kept until the operation is over, even if the request is dropped first. A
/// profiler shows waits for it under `title`, or under its kind if that is empty.
PyObject* make_request(hvdrun_handle handle, hvdrun_status status, const hvdrun_op& op,
                       PyObject* inputs, PyObject* outputs, std::string title);

/// Waits without the GIL. False, with an exception set, on failure or when a signal handler raised.
bool wait_for(PyObject* request);

/// Frees the tensors of dropped requests that have finished since.
void sweep_abandoned_requests();

/// The same for every submission and wait. While many dropped requests are pending it skips turns,
/// so that a call's average cost does not grow with their number.
void sweep_abandoned_requests_in_turn();

}  // namespace hvdrun::python
