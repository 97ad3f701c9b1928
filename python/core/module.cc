// hvdrun._core: the runtime's C API for Python, on the limited API and without framework headers.
#include <Python.h>

#include "python/core/context.h"
#include "python/core/endings.h"
#include "python/core/inspector.h"
#include "python/core/job.h"
#include "python/core/numbers.h"
#include "python/core/request.h"
#include "python/core/settings.h"
#include "python/core/submit.h"
#include "python/core/system_exit.h"
#include "python/core/tracing.h"

namespace hvdrun::python {
namespace {

PyCFunction as_method(PyObject* (*function)(PyObject*, PyObject* const*, Py_ssize_t)) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

PyMethodDef functions[] = {{"init", init, METH_VARARGS},
                           {"shutdown", shutdown, METH_VARARGS},
                           {"getenv", getenv, METH_VARARGS},
                           {"get", get, METH_O},
                           {"process_set_ids", process_set_ids, METH_NOARGS},
                           {"process_set_ranks", process_set_ranks, METH_O},
                           {"derive_key", derive_key, METH_VARARGS},
                           {"broadcast_count", broadcast_count, METH_NOARGS},
                           {"join_count", join_count, METH_NOARGS},
                           {"start_timeline", start_timeline, METH_VARARGS},
                           {"stop_timeline", stop_timeline, METH_NOARGS},
                           {"elastic_state", elastic_state, METH_NOARGS},
                           {"elastic_report", elastic_report, METH_VARARGS},
                           {"elastic_finish", elastic_finish, METH_NOARGS},
                           {"set_inspector", set_inspector, METH_O},
                           {"read_switch", read_switch, METH_VARARGS},
                           {"read_seconds", read_seconds, METH_VARARGS},
                           {"make_exit_raise_an_object", make_exit_raise_an_object, METH_NOARGS},
                           {"open_context", open_context, METH_VARARGS},
                           {"leave_context", leave_context, METH_VARARGS},
                           {"abort_context", abort_context, METH_O},
                           {"exit_contexts", exit_contexts, METH_O},
                           {"next_ending", next_ending, METH_NOARGS},
                           {"post_ending", post_ending, METH_O},
                           {"set_tracer", set_tracer, METH_VARARGS},
                           {"submit", as_method(submit), METH_FASTCALL},
                           {"run", as_method(run), METH_FASTCALL},
                           {}};

PyModuleDef definition = {.m_base = PyModuleDef_HEAD_INIT,
                          .m_name = "hvdrun._core",
                          .m_size = -1,
                          .m_methods = functions};

}  // namespace
}  // namespace hvdrun::python

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python derives this name from the module's.
PyMODINIT_FUNC PyInit__core() {
  PyObject* module = PyModule_Create(&hvdrun::python::definition);
  if (module && !hvdrun::python::add_request_type(module)) Py_CLEAR(module);
  if (module && !hvdrun::python::add_numbers(module)) Py_CLEAR(module);
  return module;
}
