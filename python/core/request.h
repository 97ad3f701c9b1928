// The Python object for one submitted operation. Everything here needs the GIL.
//
// At exit, Python ends a daemon thread that reacquires the GIL by unwinding the thread's stack. So
// the GIL is never reacquired in a destructor, and no object on the stack of a waiting call owns a
// Python object.
#pragma once

#include <Python.h>
#include <hvdrun/hvdrun.h>

#include <string>

namespace hvdrun::python {

/// How often a wait stops to run Python's signal handlers.
inline constexpr int32_t kSignalCheckMs = 100;

/// Creates the Request type and adds it to `module`.
bool add_request_type(PyObject* module);

/// Returns a Request that owns `handle`, whose last known status is `status`. `inputs` and
/// `outputs` own the tensors' memory, and are kept until the operation is over, even if the Request
/// is destroyed first. A profiler shows waits for the request under `title`, or under the
/// operation's kind if `title` is empty.
PyObject* make_request(hvdrun_handle handle, hvdrun_status status, const hvdrun_op& op,
                       PyObject* inputs, PyObject* outputs, std::string title);

/// Waits without the GIL. False, with an exception set, on failure or when a signal handler raised.
bool wait_for(PyObject* request);

/// Frees the tensors of destroyed Requests whose operations have since finished.
void sweep_abandoned_requests();

/// An amortised sweep_abandoned_requests(), for every submission and wait to call. While many such
/// operations are pending, most calls skip the sweep, so that a call's average cost does not grow
/// with their number.
void sweep_abandoned_requests_in_turn();

}  // namespace hvdrun::python
