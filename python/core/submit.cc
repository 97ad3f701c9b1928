#include "python/core/submit.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "python/core/context.h"
#include "python/core/endings.h"
#include "python/core/failure.h"
#include "python/core/request.h"
#include "python/core/result_allocator.h"
#include "python/core/tracing.h"
#include "python/core/values.h"
#include "runtime/ops/tensor_traits.h"

namespace hvdrun::python {
namespace {

/// The fields of hvdrun.common.operation.Operation.
enum Field {
  kKind,
  kName,
  kProcessSet,
  kReduction,
  kPrescale,
  kPostscale,
  kPeer,
  kNumbers,
  kStaged,
  kExchange,
  kFields
};

/// The fields of a call in a context; see `_Call` in _core.pyi.
enum CallField { kContext, kLabel, kSite, kTimeout, kReceiveSplits, kAnySource, kCallFields };

bool is_tuple_of(PyObject* object, Py_ssize_t size) {
  return PyTuple_Check(object) && PyTuple_Size(object) == size;
}

template <typename Enum>
bool read_enum(PyObject* object, const char* what, Enum& value) {
  int32_t number = 0;
  if (!read_int(object, number)) return false;
  if (!runtime::is_known(static_cast<Enum>(number))) {
    PyErr_Format(PyExc_ValueError, "%d is not a known %s", number, what);
    return false;
  }
  value = static_cast<Enum>(number);
  return true;
}

/// An hvdrun_op with the memory that it points to. The usual call allocates nothing.
class Call {
 public:
  hvdrun_op op = hvdrun_op_defaults(HVDRUN_ALLREDUCE);

  bool read(PyObject* const* args, Py_ssize_t count) {
    if (count < 4 || count > 5 || !is_tuple_of(args[0], kFields) ||
        (count == 5 && !is_tuple_of(args[4], kCallFields))) {
      PyErr_SetString(PyExc_TypeError,
                      "expected an operation, inputs, outputs, a place and perhaps a call");
      return false;
    }
    return (count == 4 || read_call(args[4])) && read_operation(args[0]) && read_place(args[3]) &&
           read_tensors(args[1], args[2]);
  }

  hvdrun_status submit(hvdrun_handle& handle) {
    if (!context_) return hvdrun_submit(&op, &handle);
    op.done = note_ending;
    return hvdrun_context_submit(context_, &op, &call_, &handle);
  }

  hvdrun_status run(hvdrun_handle& handle) const {
    return context_ ? hvdrun_context_run(context_, &op, &call_, kSignalCheckMs, &handle)
                    : hvdrun_run(&op, kSignalCheckMs, &handle);
  }

  /// What a profiler calls the operation. Empty unless one is recording.
  [[nodiscard]] std::string title() const {
    if (!is_tracing()) return "";
    if (context_) return call_.label;
    return name_.empty() ? std::string(runtime::name_of(op.kind)) : name_;
  }

 private:
  bool read_call(PyObject* call) {
    const auto field = [&](CallField index) { return PyTuple_GetItem(call, index); };
    const auto read_text = [&](CallField index, const char*& text) {
      text = PyUnicode_AsUTF8AndSize(field(index), nullptr);
      return text != nullptr;
    };
    if (field(kReceiveSplits) != Py_None) {
      if (!read_ints(field(kReceiveSplits), receive_splits_)) return false;
      call_.receive_splits = receive_splits_.data();
    }
    context_ = read_context(field(kContext));
    return context_ && read_text(kLabel, call_.label) && read_text(kSite, call_.site) &&
           read_int(field(kTimeout), call_.timeout_ms) &&
           read_int(field(kAnySource), call_.any_source);
  }

  bool read_operation(PyObject* operation) {
    const auto field = [&](Field index) { return PyTuple_GetItem(operation, index); };
    if (field(kProcessSet) == Py_None) {
      PyErr_SetString(PyExc_ValueError,
                      "the process set is not registered: pass it to init() or add_process_set()");
      return false;
    }
    return read_enum(field(kKind), "operation", op.kind) && read_name(field(kName)) &&
           read_int(field(kProcessSet), op.process_set) &&
           read_enum(field(kReduction), "reduction", op.reduction) &&
           read_double(field(kPrescale), op.prescale) &&
           read_double(field(kPostscale), op.postscale) && read_int(field(kPeer), op.peer) &&
           read_numbers(field(kNumbers)) && read_int(field(kStaged), op.staged) &&
           read_int(field(kExchange), op.exchange);
  }

  bool read_name(PyObject* name) {
    if (name == Py_None) return true;
    if (!PyUnicode_Check(name)) {
      PyErr_Format(PyExc_TypeError, "an operation's name must be a string, not %R", name);
      return false;
    }
    Py_ssize_t size = 0;
    const char* data = PyUnicode_AsUTF8AndSize(name, &size);
    if (!data) return false;
    const std::string_view text(data, size);
    if (text.find('\0') != std::string_view::npos) {
      PyErr_Format(PyExc_ValueError, "the name %R contains a null character", name);
      return false;
    }
    // In a context the order of the calls makes the name, so that different kinds meet and fail.
    if (!context_) name_.append(runtime::traits_of(op.kind).name_prefix()).append(".");
    name_.append(text);
    op.name = name_.c_str();
    return true;
  }

  bool read_numbers(PyObject* numbers) {
    if (numbers == Py_None) return true;
    if (runtime::traits_of(op.kind).takes_ranks) {
      if (!read_ints(numbers, ranks_)) return false;
      op.ranks = {ranks_.data(), static_cast<int32_t>(ranks_.size())};
      return true;
    }
    splits_.reserve(1);  // An empty list must not read as NULL, the even split.
    if (!read_ints(numbers, splits_)) return false;
    op.splits = splits_.data();
    op.split_count = static_cast<int32_t>(splits_.size());
    if (call_.receive_splits == nullptr || receive_splits_.size() == splits_.size()) return true;
    PyErr_SetString(PyExc_ValueError, "there must be as many splits to receive as to send");
    return false;
  }

  bool read_place(PyObject* place) {
    if (place == Py_None) return true;
    PyObject* stream = PyTuple_GetItem(place, 2);
    if (!stream) return false;
    op.stream = PyLong_AsVoidPtr(stream);
    return !PyErr_Occurred() && read_enum(PyTuple_GetItem(place, 0), "device", op.device) &&
           read_int(PyTuple_GetItem(place, 1), op.device_index);
  }

  bool read_tensors(PyObject* inputs, PyObject* outputs) {
    const Py_ssize_t count = PyTuple_Size(inputs);
    if (count < 0) return false;
    if (count > 1) several_.resize(count);
    hvdrun_tensor* tensors = count > 1 ? several_.data() : &single_;
    op.tensors = count ? tensors : nullptr;
    op.tensor_count = static_cast<int32_t>(count);
    for (Py_ssize_t i = 0; i < count; ++i) {
      if (!read_tensor(PyTuple_GetItem(inputs, i), op.device, tensors[i])) return false;
      if (outputs == inputs) {
        tensors[i].output = const_cast<void*>(tensors[i].input);
      } else if (PyTuple_Check(outputs) && !read_output(PyTuple_GetItem(outputs, i), tensors[i])) {
        return false;
      }
    }
    return true;
  }

  bool read_output(PyObject* object, hvdrun_tensor& tensor) const {
    hvdrun_tensor output{};
    if (!object || !read_tensor(object, op.device, output)) return false;
    // The caller works out how many rows of a reducescatter are this rank's, and in a context the
    // size of every result.
    const int first = op.kind == HVDRUN_REDUCESCATTER && tensor.ndim > 0 ? 1 : 0;
    const bool fits = context_ || (output.ndim == tensor.ndim &&
                                   std::equal(output.shape + first, output.shape + output.ndim,
                                              tensor.shape + first));
    if (output.dtype != tensor.dtype || !fits) {
      PyErr_SetString(PyExc_ValueError, "an output must have its input's shape and type");
      return false;
    }
    tensor.output = const_cast<void*>(output.input);
    return true;
  }

  std::string name_;
  hvdrun_tensor single_{};
  std::vector<hvdrun_tensor> several_;
  std::vector<int64_t> splits_;
  std::vector<int32_t> ranks_;
  hvdrun_context context_ = nullptr;
  hvdrun_call call_{.struct_size = sizeof call_};
  std::vector<int64_t> receive_splits_;
};

/// A new reference to what the request must keep for its results.
PyObject* keep_outputs(hvdrun_op& op, PyObject* outputs) {
  return PyCallable_Check(outputs) ? attach_allocator(op, outputs) : Py_NewRef(outputs);
}

}  // namespace

PyObject* submit(PyObject*, PyObject* const* args, Py_ssize_t count) {
  sweep_abandoned_requests_in_turn();
  Call call;
  if (!call.read(args, count)) return nullptr;
  PyObject* outputs = keep_outputs(call.op, args[2]);
  if (!outputs) return nullptr;
  call.op.allocates_idle_memory = 1;
  // This never blocks, so it keeps the GIL: giving it up could cost a whole switch interval.
  hvdrun_handle handle = nullptr;
  std::string title = call.title();
  PyObject* range = title.empty() ? nullptr : begin_range("start ", title);
  const hvdrun_status status = call.submit(handle);
  end_range(range);
  PyObject* request = status == HVDRUN_OK ? make_request(handle, HVDRUN_PENDING, call.op, args[1],
                                                         outputs, std::move(title))
                                          : raise_failure(status, nullptr, outputs);
  Py_DECREF(outputs);
  return request;
}

PyObject* run(PyObject*, PyObject* const* args, Py_ssize_t count) {
  sweep_abandoned_requests_in_turn();
  Call call;
  if (!call.read(args, count)) return nullptr;
  PyObject* outputs = keep_outputs(call.op, args[2]);
  if (!outputs) return nullptr;
  hvdrun_handle handle = nullptr;
  std::string title = call.title();
  PyObject* range = title.empty() ? nullptr : begin_range("", title);
  PyThreadState* thread = PyEval_SaveThread();
  const hvdrun_status status = call.run(handle);
  PyEval_RestoreThread(thread);
  PyObject* request =
      handle ? make_request(handle, status, call.op, args[1], outputs, std::move(title))
             : raise_failure(status, nullptr, outputs);
  Py_DECREF(outputs);
  if (request && !wait_for(request)) Py_CLEAR(request);
  end_range(range);
  return request;
}

}  // namespace hvdrun::python
