// Lets a Python function allocate an operation's results, once their shapes are known.
#pragma once

#include <Python.h>
#include <hvdrun/hvdrun.h>

namespace hvdrun::python {

/// Has the runtime call `function(index, shape)` for the address of each result of `op`. The caller
/// must keep the returned object until the operation is over.
///
/// The runtime's thread takes the GIL to call `function`. That cannot deadlock, because no function
/// of this module waits while it holds the GIL.
PyObject* attach_allocator(hvdrun_op& op, PyObject* function);

/// If `object` came from attach_allocator() and its function has raised, raises that error, clears
/// it from `object` and returns true.
bool raise_allocator_error(PyObject* object);

}  // namespace hvdrun::python
