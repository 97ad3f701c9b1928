#include "python/core/values.h"

#include <algorithm>

#include "python/core/dlpack_types.h"

namespace hvdrun::python {
namespace {

/// NumPy's PyArrayInterface. The buffer protocol joins the limited API only in Python 3.11.
struct ArrayInterface {
  int two;
  int ndim;
  char kind;
  int item_size;
  int flags;
  int64_t* shape;
  int64_t* strides;
  void* data;
};
static_assert(sizeof(Py_intptr_t) == sizeof(int64_t));
constexpr int kArrayIsDense = 0x1;

bool refuse(const char* why) {
  PyErr_SetString(PyExc_ValueError, why);
  return false;
}

bool is_dense(const DLTensor& tensor) {
  if (!tensor.strides || std::count(tensor.shape, tensor.shape + tensor.ndim, 0)) return true;
  int64_t stride = 1;
  for (int i = tensor.ndim - 1; i >= 0; --i) {
    if (tensor.shape[i] != 1 && tensor.strides[i] != stride) return false;
    stride *= tensor.shape[i];
  }
  return true;
}

bool is_on(const DLTensor& tensor, hvdrun_device device) {
  const DLDeviceType type = tensor.device.device_type;
  return type == kDlpackDevices[device] ||
         (device == HVDRUN_CPU && (type == kDLCUDAHost || type == kDLROCMHost));
}

bool read_dlpack(PyObject* capsule, hvdrun_device device, hvdrun_tensor& tensor) {
  const auto* managed =
      static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, kDlpackCapsule));
  if (!managed) return false;
  const DLTensor& source = managed->dl_tensor;
  const auto* type = std::ranges::find_if(kDlpackTypes, [&](DLDataType known) {
    return known.code == source.dtype.code && known.bits == source.dtype.bits &&
           source.dtype.lanes == 1;
  });
  if (type == kDlpackTypes.end()) return refuse("the tensor's type is not supported");
  if (!is_on(source, device)) return refuse("the tensors of one operation must share a device");
  if (!is_dense(source)) return refuse("the tensor is not contiguous");
  tensor = {.input = static_cast<char*>(source.data) + source.byte_offset,
            .shape = source.shape,
            .ndim = source.ndim,
            .dtype = static_cast<hvdrun_dtype>(type - kDlpackTypes.begin())};
  return true;
}

bool read_array(PyObject* pair, hvdrun_tensor& tensor) {
  PyObject* code = PyTuple_GetItem(pair, 1);
  int32_t dtype = 0;
  if (!code || !read_int(code, dtype)) return false;
  const auto* array =
      static_cast<ArrayInterface*>(PyCapsule_GetPointer(PyTuple_GetItem(pair, 0), nullptr));
  if (!array) return false;
  if (!runtime::is_known(static_cast<hvdrun_dtype>(dtype)) ||
      kDlpackTypes[dtype].bits != 8 * array->item_size) {
    return refuse("the array's type is not supported");
  }
  if (!(array->flags & kArrayIsDense)) return refuse("the array is not contiguous");
  tensor = {.input = array->data,
            .shape = array->shape,
            .ndim = array->ndim,
            .dtype = static_cast<hvdrun_dtype>(dtype)};
  return true;
}

}  // namespace

bool read_int(PyObject* object, int64_t& value) {
  int overflow = 0;
  value = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (overflow) PyErr_Format(PyExc_ValueError, "%R is out of range", object);
  return value != -1 || !PyErr_Occurred();
}

bool read_int(PyObject* object, int32_t& value) {
  int64_t wide = 0;
  if (!read_int(object, wide)) return false;
  value = static_cast<int32_t>(wide);
  if (value != wide) PyErr_Format(PyExc_ValueError, "%R is out of range", object);
  return value == wide;
}

bool read_double(PyObject* object, double& value) {
  value = PyFloat_AsDouble(object);
  return value != -1 || !PyErr_Occurred();
}

bool read_tensor(PyObject* object, hvdrun_device device, hvdrun_tensor& tensor) {
  return PyTuple_CheckExact(object) ? read_array(object, tensor)
                                    : read_dlpack(object, device, tensor);
}

}  // namespace hvdrun::python
