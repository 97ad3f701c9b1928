#include "python/core/job.h"

#include <cstdlib>
#include <vector>

#include "hvdrun/counts.h"
#include "hvdrun/elastic.h"
#include "hvdrun/keys.h"
#include "python/core/errors.h"
#include "python/core/request.h"
#include "python/core/signal_check.h"
#include "python/core/values.h"

namespace hvdrun::python {
namespace {

/// Horovod's job-level calls all fail with ValueError.
PyObject* none_or_raise(hvdrun_status status) {
  return status == HVDRUN_OK ? Py_NewRef(Py_None) : raise_last_error(PyExc_ValueError);
}

hvdrun_ranks view_of(const std::vector<int32_t>& ranks) {
  return {ranks.data(), static_cast<int32_t>(ranks.size())};
}

template <typename Query>
PyObject* query_list(Query query) {
  std::vector<int32_t> values(64);
  for (;;) {
    const auto capacity = static_cast<int32_t>(values.size());
    int32_t count = 0;
    if (query(values.data(), capacity, &count) != HVDRUN_OK) {
      return raise_last_error(PyExc_ValueError);
    }
    if (count <= capacity) return make_list(values.data(), count);
    values.resize(count);
  }
}

}  // namespace

PyObject* init(PyObject*, PyObject* args) {
  PyObject* member_tuple = nullptr;
  unsigned long long mpi_comm = 0;
  PyObject* set_tuple = nullptr;
  std::vector<int32_t> members;
  if (!PyArg_ParseTuple(args, "OKO!", &member_tuple, &mpi_comm, &PyTuple_Type, &set_tuple) ||
      !read_ints(member_tuple, members)) {
    return nullptr;
  }
  std::vector<std::vector<int32_t>> sets(PyTuple_Size(set_tuple));
  std::vector<hvdrun_ranks> views(sets.size());
  for (size_t i = 0; i < sets.size(); ++i) {
    if (!read_ints(PyTuple_GetItem(set_tuple, static_cast<Py_ssize_t>(i)), sets[i])) return nullptr;
    views[i] = view_of(sets[i]);
  }

  SignalCheck check;
  const hvdrun_init_options options{.struct_size = sizeof options,
                                    .members = view_of(members),
                                    .mpi_comm = reinterpret_cast<const void*>(mpi_comm),
                                    .process_sets = views.data(),
                                    .process_set_count = static_cast<int32_t>(views.size()),
                                    .interrupted = SignalCheck::interrupted,
                                    .user = &check};
  check.state = PyEval_SaveThread();
  const hvdrun_status status = hvdrun_init(&options);
  PyEval_RestoreThread(check.state);
  if (check.raised) return nullptr;
  if (hvdrun_elastic_get_state() != HVDRUN_DISMISSED) return none_or_raise(status);
  PyErr_SetNone(PyExc_SystemExit);
  return nullptr;
}

PyObject* finish_leaving(const std::function<hvdrun_status(int32_t)>& leave) {
  for (;;) {
    PyThreadState* thread = PyEval_SaveThread();
    const hvdrun_status status = leave(kSignalCheckMs);
    PyEval_RestoreThread(thread);
    if (status != HVDRUN_PENDING) break;
    if (PyErr_CheckSignals() < 0) return nullptr;
  }
  sweep_abandoned_requests();
  Py_RETURN_NONE;
}

PyObject* shutdown(PyObject*, PyObject* args) {
  int at_exit = 0;
  if (!PyArg_ParseTuple(args, "p", &at_exit)) return nullptr;
  return finish_leaving([&](int32_t timeout_ms) { return hvdrun_leave(at_exit, timeout_ms); });
}

PyObject* getenv(PyObject*, PyObject* args) {
  const char* name = nullptr;
  if (!PyArg_ParseTuple(args, "s", &name)) return nullptr;
  const char* value = std::getenv(name);
  return value != nullptr ? PyUnicode_DecodeFSDefault(value) : Py_NewRef(Py_None);
}

PyObject* get(PyObject*, PyObject* property) {
  int32_t number = 0;
  int32_t value = 0;
  if (!read_int(property, number)) return nullptr;
  if (hvdrun_get(static_cast<hvdrun_property>(number), &value) != HVDRUN_OK) {
    return raise_last_error(PyExc_ValueError);
  }
  return PyLong_FromLong(value);
}

PyObject* process_set_ids(PyObject*, PyObject*) { return query_list(hvdrun_process_set_ids); }

PyObject* process_set_ranks(PyObject*, PyObject* id_object) {
  int32_t id = 0;
  if (!read_int(id_object, id)) return nullptr;
  return query_list([id](int32_t* ranks, int32_t capacity, int32_t* count) {
    return hvdrun_process_set_ranks(id, ranks, capacity, count);
  });
}

PyObject* derive_key(PyObject*, PyObject* args) {
  const char* purpose = nullptr;
  if (!PyArg_ParseTuple(args, "s", &purpose)) return nullptr;
  uint8_t key[HVDRUN_KEY_BYTES];
  if (hvdrun_derive_key(purpose, key) != HVDRUN_OK) return raise_last_error(PyExc_ValueError);
  return PyBytes_FromStringAndSize(reinterpret_cast<const char*>(key), sizeof key);
}

PyObject* broadcast_count(PyObject*, PyObject*) {
  return PyLong_FromLongLong(hvdrun_broadcast_count());
}

PyObject* join_count(PyObject*, PyObject*) { return PyLong_FromLongLong(hvdrun_join_count()); }

PyObject* start_timeline(PyObject*, PyObject* args) {
  const char* path = nullptr;
  int mark_cycles = 0;
  if (!PyArg_ParseTuple(args, "yp", &path, &mark_cycles)) return nullptr;
  PyThreadState* thread = PyEval_SaveThread();
  const hvdrun_status status = hvdrun_start_timeline(path, mark_cycles);
  PyEval_RestoreThread(thread);
  return none_or_raise(status);
}

PyObject* stop_timeline(PyObject*, PyObject*) {
  PyThreadState* thread = PyEval_SaveThread();
  const hvdrun_status status = hvdrun_stop_timeline();
  PyEval_RestoreThread(thread);
  return none_or_raise(status);
}

PyObject* elastic_state(PyObject*, PyObject*) {
  return PyLong_FromLong(hvdrun_elastic_get_state());
}

PyObject* elastic_report(PyObject*, PyObject* args) {
  int event = 0;
  const char* text = nullptr;
  if (!PyArg_ParseTuple(args, "iy", &event, &text)) return nullptr;
  PyThreadState* thread = PyEval_SaveThread();
  const hvdrun_status status =
      hvdrun_elastic_report(static_cast<hvdrun_elastic_event>(event), text);
  PyEval_RestoreThread(thread);
  return status == HVDRUN_OK ? Py_NewRef(Py_None) : raise_status(status);
}

PyObject* elastic_finish(PyObject*, PyObject*) {
  SignalCheck check;
  check.state = PyEval_SaveThread();
  const hvdrun_status status = hvdrun_elastic_finish(SignalCheck::interrupted, &check);
  PyEval_RestoreThread(check.state);
  if (check.raised) return nullptr;
  return status == HVDRUN_OK ? Py_NewRef(Py_None) : raise_status(status);
}

}  // namespace hvdrun::python
