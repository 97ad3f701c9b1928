// Conversions between Python values and the C API's. On failure, the read_ functions set a Python
// exception and return false.
#pragma once

#include <Python.h>
#include <hvdrun/hvdrun.h>

#include <cstdint>
#include <vector>

namespace hvdrun::python {

bool read_int(PyObject* object, int32_t& value);
bool read_int(PyObject* object, int64_t& value);
bool read_double(PyObject* object, double& value);

template <typename Int>
bool read_ints(PyObject* tuple, std::vector<Int>& values) {
  const Py_ssize_t count = PyTuple_Size(tuple);
  if (count < 0) return false;
  values.resize(count);
  for (Py_ssize_t i = 0; i < count; ++i) {
    if (!read_int(PyTuple_GetItem(tuple, i), values[i])) return false;
  }
  return true;
}

template <typename Int>
PyObject* make_list(const Int* values, int32_t count) {
  PyObject* list = PyList_New(count);
  for (int32_t i = 0; list && i < count; ++i) {
    PyObject* item = PyLong_FromLongLong(values[i]);
    if (!item || PyList_SetItem(list, i, item) < 0) Py_CLEAR(list);
  }
  return list;
}

/// Fills in `tensor` from a dense tensor, given as a DLPack capsule or as a pair of NumPy's
/// `__array_struct__` capsule and a type code. `tensor` is valid as long as `object` lives, and its
/// `output` is left null.
bool read_tensor(PyObject* object, hvdrun_device device, hvdrun_tensor& tensor);

}  // namespace hvdrun::python
