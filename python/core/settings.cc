#include "python/core/settings.h"

#include <exception>

#include "base/setting.h"

namespace hvdrun::python {
namespace {

PyObject* read_with(PyObject* args, PyObject* (*read)(const char* name, const char* text)) {
  const char* name = nullptr;
  const char* text = nullptr;
  if (!PyArg_ParseTuple(args, "sy", &name, &text)) return nullptr;
  try {
    return read(name, text);
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
    return nullptr;
  }
}

}  // namespace

PyObject* read_switch(PyObject*, PyObject* args) {
  return read_with(args, [](const char* name, const char* text) {
    return PyBool_FromLong(hvdrun::read_switch(name, text));
  });
}

PyObject* read_seconds(PyObject*, PyObject* args) {
  return read_with(args, [](const char* name, const char* text) {
    return PyFloat_FromDouble(to_seconds(read_duration(name, text)));
  });
}

}  // namespace hvdrun::python
