#include "python/core/result_capsule.h"

#include <utility>
#include <vector>

#include "python/core/dlpack_types.h"

namespace hvdrun::python {
namespace {

struct Export {
  DLManagedTensor managed{.dl_tensor = {.device = {kDLCPU, 0}}};
  std::shared_ptr<hvdrun_request> handle;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
};

void delete_export(DLManagedTensor* managed) { delete static_cast<Export*>(managed->manager_ctx); }

/// A consumer renames the capsule when it takes the tensor over.
void delete_unconsumed(PyObject* capsule) {
  if (!PyCapsule_IsValid(capsule, kDlpackCapsule)) return;
  delete_export(static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, kDlpackCapsule)));
}

}  // namespace

PyObject* make_result_capsule(std::shared_ptr<hvdrun_request> handle, const hvdrun_tensor& result) {
  auto* owner = new Export{.handle = std::move(handle),
                           .shape = {result.shape, result.shape + result.ndim},
                           .strides = std::vector<int64_t>(result.ndim, 1)};
  for (int i = result.ndim - 1; i > 0; --i) {
    owner->strides[i - 1] = owner->strides[i] * owner->shape[i];
  }
  owner->managed = {.dl_tensor = {.data = result.output,
                                  .device = {kDLCPU, 0},
                                  .ndim = result.ndim,
                                  .dtype = kDlpackTypes[result.dtype],
                                  .shape = owner->shape.data(),
                                  .strides = owner->strides.data()},
                    .manager_ctx = owner,
                    .deleter = delete_export};
  PyObject* capsule = PyCapsule_New(&owner->managed, kDlpackCapsule, delete_unconsumed);
  if (!capsule) delete owner;
  return capsule;
}

}  // namespace hvdrun::python
