// Raises an operation's failure only once no GPU can write to the program's tensors any more.
//
// An aborted kernel writes garbage to its output, possibly much later if its stream is behind. That
// would corrupt tensors that the program had restored after catching the error. Everything here
// needs the GIL.
#pragma once

#include <Python.h>
#include <hvdrun/hvdrun.h>

#include <cstddef>
#include <memory>

namespace hvdrun::python {

/// Registers an operation on GPU tensors, so that raise_failure() can wait for it. Keeps only a
/// weak reference to the handle.
void note_gpu_operation(const std::shared_ptr<hvdrun_request>& handle);

/// Call this in a forked child, which must not touch its parent's operations.
void forget_gpu_operations();

/// Raises the error that the allocator in `outputs` recorded, if any, and otherwise the exception
/// for `status`. First it waits until the GPU has finished with the operation `failed`, which may
/// be null. After an abort it also waits for every other operation that is already in a stream. If
/// a signal handler raises during the wait, that exception is raised instead.
std::nullptr_t raise_failure(hvdrun_status status, hvdrun_handle failed, PyObject* outputs);

}  // namespace hvdrun::python
