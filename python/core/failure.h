// Raises an operation's failure only once no GPU can write to the program's tensors any more.
//
// An aborted kernel leaves rubbish in its output, and does so late if its stream lags. By then a
// program that had caught the error might have restored those tensors. Everything here needs the
// GIL.
#pragma once

#include <Python.h>
#include <hvdrun/hvdrun.h>

#include <cstddef>
#include <memory>

namespace hvdrun::python {

/// Notes an operation on GPU tensors, for as long as others keep its handle.
void note_gpu_operation(const std::shared_ptr<hvdrun_request>& handle);

/// For a forked child, which must leave its parent's operations alone.
void forget_gpu_operations();

/// Raises the error of the allocator in `outputs` if it has one, and otherwise that of `status`.
/// First it waits until the GPU has finished with the operation that has `failed`, which may be
/// null, and after an abort with all others in its streams. A signal handler may raise its own
/// error instead.
std::nullptr_t raise_failure(hvdrun_status status, hvdrun_handle failed, PyObject* outputs);

}  // namespace hvdrun::python
