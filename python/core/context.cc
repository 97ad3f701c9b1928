#include "python/core/context.h"

#include <string>

#include "python/core/errors.h"
#include "python/core/job.h"
#include "python/core/signal_check.h"
#include "python/core/values.h"

namespace hvdrun::python {
namespace {

constexpr char kCapsuleName[] = "hvdrun.context";

/// Has a Python function pass the invitation on.
struct Meeting : SignalCheck {
  PyObject* function = nullptr;
  std::string received;

  static int meet(void* user, hvdrun_bytes* invitation) {
    auto& meeting = static_cast<Meeting&>(*static_cast<SignalCheck*>(user));
    PyEval_RestoreThread(meeting.state);
    PyObject* answer = PyObject_CallFunction(meeting.function, "y#", invitation->data,
                                             static_cast<Py_ssize_t>(invitation->size));
    char* data = nullptr;
    Py_ssize_t size = 0;
    meeting.raised = !answer || PyBytes_AsStringAndSize(answer, &data, &size) < 0;
    if (!meeting.raised) meeting.received.assign(data, size);
    Py_XDECREF(answer);
    meeting.state = PyEval_SaveThread();
    *invitation = {meeting.received.data(), meeting.received.size()};
    return meeting.raised;
  }
};

}  // namespace

hvdrun_context read_context(PyObject* capsule) {
  return static_cast<hvdrun_context>(PyCapsule_GetPointer(capsule, kCapsuleName));
}

PyObject* open_context(PyObject*, PyObject* args) {
  Meeting meeting;
  hvdrun_context_options options{.struct_size = sizeof options,
                                 .meet = Meeting::meet,
                                 .interrupted = SignalCheck::interrupted,
                                 .user = static_cast<SignalCheck*>(&meeting)};
  if (!PyArg_ParseTuple(args, "iiO", &options.rank, &options.size, &meeting.function))
    return nullptr;
  hvdrun_context context = nullptr;
  meeting.state = PyEval_SaveThread();
  const hvdrun_status status = hvdrun_context_open(&options, &context);
  PyEval_RestoreThread(meeting.state);
  if (meeting.raised) return nullptr;
  if (status != HVDRUN_OK) return raise_status(status);
  return PyCapsule_New(context, kCapsuleName,
                       [](PyObject* capsule) { hvdrun_context_free(read_context(capsule)); });
}

PyObject* leave_context(PyObject*, PyObject* args) {
  PyObject* capsule = nullptr;
  int at_exit = 0;
  if (!PyArg_ParseTuple(args, "Op", &capsule, &at_exit)) return nullptr;
  hvdrun_context context = read_context(capsule);
  if (!context) return nullptr;
  return finish_leaving(
      [&](int32_t timeout_ms) { return hvdrun_context_leave(context, at_exit, timeout_ms); });
}

PyObject* abort_context(PyObject*, PyObject* capsule) {
  hvdrun_context context = read_context(capsule);
  if (!context) return nullptr;
  PyThreadState* thread = PyEval_SaveThread();
  hvdrun_context_abort(context);
  PyEval_RestoreThread(thread);
  Py_RETURN_NONE;
}

PyObject* exit_contexts(PyObject*, PyObject* status_object) {
  int32_t status = 0;
  if (!read_int(status_object, status)) return nullptr;
  PyThreadState* thread = PyEval_SaveThread();
  hvdrun_contexts_exit(status);
  PyEval_RestoreThread(thread);
  Py_RETURN_NONE;
}

}  // namespace hvdrun::python
