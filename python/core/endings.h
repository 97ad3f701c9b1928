// A queue through which Python threads learn that operations have ended. The runtime's threads only
// add to it, so they never wait for the GIL.
#pragma once

#include <Python.h>
#include <hvdrun/hvdrun.h>

namespace hvdrun::python {

/// The `done` callback to give every operation that may be passed to watch_ending().
void note_ending(void* user, hvdrun_handle handle, hvdrun_status status, const char* error);

/// Queues `token` once the operation has ended.
void watch_ending(hvdrun_handle handle, int64_t token);

/// Replaces the queue. Call it in a forked child, because a thread of the parent may have held the
/// queue's lock.
void forget_endings();

PyObject* next_ending(PyObject* module, PyObject* unused);
PyObject* post_ending(PyObject* module, PyObject* token);

}  // namespace hvdrun::python
