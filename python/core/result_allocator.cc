#include "python/core/result_allocator.h"

#include "python/core/values.h"

namespace hvdrun::python {
namespace {

/// An allocator is a list of these two. The error is None until the function raises.
enum Item { kFunction, kError };

void keep_error(PyObject* allocator) {
  PyObject* type = nullptr;
  PyObject* error = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  PyList_SetItem(allocator, kError, error);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
}

void* call(PyObject* allocator, int32_t index, const int64_t* shape, int32_t ndim) {
  if (PyList_GetItem(allocator, kError) != Py_None) return nullptr;
  PyObject* number = PyObject_CallFunction(PyList_GetItem(allocator, kFunction), "iN", index,
                                           make_list(shape, ndim));
  void* address = number ? PyLong_AsVoidPtr(number) : nullptr;
  Py_XDECREF(number);
  if (PyErr_Occurred()) keep_error(allocator);
  return address;
}

void* allocate(void* user, int32_t index, const int64_t* shape, int32_t ndim) {
  // An exit handler ends the job before the interpreter goes, unless a signal interrupts it.
  if (!Py_IsInitialized()) return nullptr;
  const PyGILState_STATE gil = PyGILState_Ensure();
  void* address = call(static_cast<PyObject*>(user), index, shape, ndim);
  PyGILState_Release(gil);
  return address;
}

}  // namespace

PyObject* attach_allocator(hvdrun_op& op, PyObject* function) {
  PyObject* allocator = Py_BuildValue("[OO]", function, Py_None);
  op.allocate = allocate;
  op.user = allocator;
  return allocator;
}

bool raise_allocator_error(PyObject* object) {
  if (!object || !PyList_CheckExact(object)) return false;
  PyObject* error = PyList_GetItem(object, kError);
  if (error == Py_None) return false;
  PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(error)), error);
  // Its traceback will refer to the request, and the garbage collector cannot see that cycle.
  PyList_SetItem(object, kError, Py_NewRef(Py_None));
  return true;
}

}  // namespace hvdrun::python
