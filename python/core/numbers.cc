#include "python/core/numbers.h"

#include <string>
#include <vector>

#include "hvdrun/elastic.h"
#include "python/core/values.h"
#include "python/xla/host_function.h"
#include "runtime/ops/tensor_traits.h"

namespace hvdrun::python {
namespace {

using runtime::NamedNumber;
using runtime::OperationTraits;

constexpr NamedNumber<hvdrun_property> kProperties[] = {
    {HVDRUN_GLOO_BUILT, "gloo_built"},
    {HVDRUN_MPI_BUILT, "mpi_built"},
    {HVDRUN_CUDA_BUILT, "cuda_built"},
    {HVDRUN_ROCM_BUILT, "rocm_built"},
    {HVDRUN_NCCL_VERSION, "nccl_version"},
    {HVDRUN_CALL_ABORTED, "call_aborted"},
    {HVDRUN_RANK, "rank"},
    {HVDRUN_SIZE, "size"},
    {HVDRUN_LOCAL_RANK, "local_rank"},
    {HVDRUN_LOCAL_SIZE, "local_size"},
    {HVDRUN_CROSS_RANK, "cross_rank"},
    {HVDRUN_CROSS_SIZE, "cross_size"},
    {HVDRUN_IS_HOMOGENEOUS, "is_homogeneous"},
    {HVDRUN_GLOO_ENABLED, "gloo_enabled"},
    {HVDRUN_MPI_ENABLED, "mpi_enabled"},
    {HVDRUN_MPI_THREADS_SUPPORTED, "mpi_threads_supported"}};

constexpr NamedNumber<hvdrun_elastic_state> kElasticStates[] = {{HVDRUN_NOT_ELASTIC, "not_elastic"},
                                                                {HVDRUN_ROUND_RUNNING, "running"},
                                                                {HVDRUN_ROUND_CHANGING, "changing"},
                                                                {HVDRUN_ROUND_OVER, "over"},
                                                                {HVDRUN_DISMISSED, "dismissed"}};

constexpr NamedNumber<hvdrun_elastic_event> kElasticEvents[] = {{HVDRUN_HOLDS_STATE, "holds_state"},
                                                                {HVDRUN_COMMITTED, "committed"},
                                                                {HVDRUN_MET_ERROR, "met_error"}};

/// Takes over `object`, which is null if making it failed.
bool add_object(PyObject* module, const char* name, PyObject* object) {
  const bool added = object && PyModule_AddObjectRef(module, name, object) == 0;
  Py_XDECREF(object);
  return added;
}

PyObject* numbers_by_name(const auto& table) {
  PyObject* numbers = PyDict_New();
  for (const auto& row : table) {
    PyObject* number = numbers ? PyLong_FromLong(row.number) : nullptr;
    if (!number || PyDict_SetItemString(numbers, std::string(row.name).c_str(), number) < 0) {
      Py_CLEAR(numbers);
    }
    Py_XDECREF(number);
  }
  return numbers;
}

PyObject* kinds_where(bool (*condition)(const OperationTraits&)) {
  std::vector<int32_t> kinds;
  for (const OperationTraits& traits : runtime::kOperations) {
    if (condition(traits)) kinds.push_back(traits.number);
  }
  return make_list(kinds.data(), static_cast<int32_t>(kinds.size()));
}

bool has_result_like_input(const OperationTraits& traits) {
  return traits.has_tensors() && traits.keeps_shape() && traits.number != HVDRUN_SEND;
}

bool moves_rows(const OperationTraits& traits) { return !traits.keeps_shape(); }

}  // namespace

bool add_numbers(PyObject* module) {
  return add_object(module, "KINDS", numbers_by_name(runtime::kOperations)) &&
         add_object(module, "REDUCTIONS", numbers_by_name(runtime::kReductions)) &&
         add_object(module, "DTYPES", numbers_by_name(runtime::kDtypes)) &&
         add_object(module, "DEVICES", numbers_by_name(runtime::kDevices)) &&
         add_object(module, "PROPERTIES", numbers_by_name(kProperties)) &&
         add_object(module, "ELASTIC_STATES", numbers_by_name(kElasticStates)) &&
         add_object(module, "ELASTIC_EVENTS", numbers_by_name(kElasticEvents)) &&
         add_object(module, "KEEPS_SHAPE", kinds_where(has_result_like_input)) &&
         add_object(module, "MOVES_ROWS", kinds_where(moves_rows)) &&
         add_object(module, "HOST_CALL", PyLong_FromLong(xla::kHostCall));
}

}  // namespace hvdrun::python
