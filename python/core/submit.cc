#include "python/core/submit.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "python/core/failure.h"
#include "python/core/request.h"
#include "python/core/result_allocator.h"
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
    if (count != 4 || !PyTuple_Check(args[0]) || PyTuple_Size(args[0]) != kFields) {
      PyErr_SetString(PyExc_TypeError, "expected an operation, inputs, outputs and a place");
      return false;
    }
    return read_operation(args[0]) && read_place(args[3]) && read_tensors(args[1], args[2]);
  }

 private:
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
    name_.append(runtime::traits_of(op.kind).name_prefix()).append(".").append(text);
    op.name = name_.c_str();
    return true;
  }

  bool read_numbers(PyObject* numbers) {
    if (numbers == Py_None) return true;
    if (op.kind == HVDRUN_ADD_PROCESS_SET) {
      if (!read_ints(numbers, ranks_)) return false;
      op.ranks = {ranks_.data(), static_cast<int32_t>(ranks_.size())};
      return true;
    }
    splits_.reserve(1);  // An empty list must not read as NULL, the even split.
    if (!read_ints(numbers, splits_)) return false;
    op.splits = splits_.data();
    op.split_count = static_cast<int32_t>(splits_.size());
    return true;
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
    // The caller works out how many rows of a reducescatter are this rank's.
    const int first = op.kind == HVDRUN_REDUCESCATTER && tensor.ndim > 0 ? 1 : 0;
    if (output.dtype != tensor.dtype || output.ndim != tensor.ndim ||
        !std::equal(output.shape + first, output.shape + output.ndim, tensor.shape + first)) {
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
  const hvdrun_status status = hvdrun_submit(&call.op, &handle);
  PyObject* request = status == HVDRUN_OK
                          ? make_request(handle, HVDRUN_PENDING, call.op, args[1], outputs)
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
  PyThreadState* thread = PyEval_SaveThread();
  const hvdrun_status status = hvdrun_run(&call.op, kSignalCheckMs, &handle);
  PyEval_RestoreThread(thread);
  PyObject* request = handle ? make_request(handle, status, call.op, args[1], outputs)
                             : raise_failure(status, nullptr, outputs);
  Py_DECREF(outputs);
  if (request && !wait_for(request)) Py_CLEAR(request);
  return request;
}

}  // namespace hvdrun::python
