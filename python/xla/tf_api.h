// The part of TensorFlow's C API that the kernels use, declared here so that the build needs no
// TensorFlow. tests/frameworks/abi_check.cc compares it with the installed headers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "python/xla/call_spec.h"

struct SP_Stream_st;
struct TF_AllocatorAttributes;
struct TF_AsyncOpKernelDoneCallback;
struct TF_KernelBuilder;
struct TF_OpDefinitionBuilder;
struct TF_OpKernelConstruction;
struct TF_OpKernelContext;
struct TF_ShapeInferenceContext;
struct TF_Tensor;
struct TSL_Status;

namespace hvdrun::xla::tf {

enum class DataType : int {
  kFloat = 1,
  kDouble = 2,
  kInt32 = 3,
  kUint8 = 4,
  kInt16 = 5,
  kInt8 = 6,
  kComplex64 = 8,
  kInt64 = 9,
  kBool = 10,
  kBfloat16 = 14,
  kUint16 = 17,
  kComplex128 = 18,
  kHalf = 19,
  kUint32 = 22,
  kUint64 = 23,
};

using Create = void*(TF_OpKernelConstruction*);
using Compute = void(void*, TF_OpKernelContext*);
using ComputeAsync = void(void*, TF_OpKernelContext*, TF_AsyncOpKernelDoneCallback*);
using Destroy = void(void*);
using InferShapes = void(TF_ShapeInferenceContext*, TSL_Status*);
using Deallocate = void(void*, size_t, void*);

// F(name after "TF_", result, parameters...)
#define HVDRUN_TF_FUNCTIONS(F)                                                                  \
  F(NewStatus, TSL_Status*)                                                                     \
  F(DeleteStatus, void, TSL_Status*)                                                            \
  F(SetStatus, void, TSL_Status*, Code, const char*)                                            \
  F(GetCode, Code, const TSL_Status*)                                                           \
  F(Message, const char*, const TSL_Status*)                                                    \
  F(DataTypeSize, size_t, DataType)                                                             \
  F(AllocateTensor, TF_Tensor*, DataType, const int64_t*, int, size_t)                          \
  F(NewTensor, TF_Tensor*, DataType, const int64_t*, int, void*, size_t, Deallocate*, void*)    \
  F(DeleteTensor, void, TF_Tensor*)                                                             \
  F(TensorType, DataType, const TF_Tensor*)                                                     \
  F(TensorData, void*, const TF_Tensor*)                                                        \
  F(NumDims, int, const TF_Tensor*)                                                             \
  F(Dim, int64_t, const TF_Tensor*, int)                                                        \
  F(NewOpDefinitionBuilder, TF_OpDefinitionBuilder*, const char*)                               \
  F(OpDefinitionBuilderAddAttr, void, TF_OpDefinitionBuilder*, const char*)                     \
  F(OpDefinitionBuilderAddInput, void, TF_OpDefinitionBuilder*, const char*)                    \
  F(OpDefinitionBuilderAddOutput, void, TF_OpDefinitionBuilder*, const char*)                   \
  F(OpDefinitionBuilderSetIsStateful, void, TF_OpDefinitionBuilder*, bool)                      \
  F(OpDefinitionBuilderSetShapeInferenceFunction, void, TF_OpDefinitionBuilder*, InferShapes*)  \
  F(ShapeInferenceContextSetUnknownShape, void, TF_ShapeInferenceContext*, TSL_Status*)         \
  F(RegisterOpDefinition, void, TF_OpDefinitionBuilder*, TSL_Status*)                           \
  F(NewKernelBuilder, TF_KernelBuilder*, const char*, const char*, Create*, Compute*, Destroy*) \
  F(NewAsyncKernelBuilder, TF_KernelBuilder*, const char*, const char*, Create*, ComputeAsync*, \
    Destroy*)                                                                                   \
  F(KernelBuilder_HostMemory, void, TF_KernelBuilder*, const char*)                             \
  F(KernelBuilder_Priority, void, TF_KernelBuilder*, int32_t)                                   \
  F(RegisterKernelBuilder, void, const char*, TF_KernelBuilder*, TSL_Status*)                   \
  F(OpKernelConstruction_GetAttrSize, void, TF_OpKernelConstruction*, const char*, int32_t*,    \
    int32_t*, TSL_Status*)                                                                      \
  F(OpKernelConstruction_GetAttrString, void, TF_OpKernelConstruction*, const char*, char*,     \
    size_t, TSL_Status*)                                                                        \
  F(OpKernelConstruction_Failure, void, TF_OpKernelConstruction*, TSL_Status*)                  \
  F(NumInputs, int, TF_OpKernelContext*)                                                        \
  F(GetInput, void, TF_OpKernelContext*, int, TF_Tensor**, TSL_Status*)                         \
  F(GetStream, SP_Stream_st*, TF_OpKernelContext*, TSL_Status*)                                 \
  F(AllocateTemp, TF_Tensor*, TF_OpKernelContext*, DataType, const int64_t*, int,               \
    TF_AllocatorAttributes*, TSL_Status*)                                                       \
  F(SetOutput, void, TF_OpKernelContext*, int, const TF_Tensor*, TSL_Status*)                   \
  F(OpKernelContext_Failure, void, TF_OpKernelContext*, TSL_Status*)

struct Api {
#define HVDRUN_TF_MEMBER(name, Result, ...) Result (*name)(__VA_ARGS__);
  HVDRUN_TF_FUNCTIONS(HVDRUN_TF_MEMBER)
#undef HVDRUN_TF_MEMBER
};

/// Returns the functions of the TensorFlow that this process has loaded. The first call may throw
/// Failure.
const Api& api();

/// Looks up a symbol in the loaded TensorFlow. Returns null if it is missing.
void* find_symbol(const char* name);
/// Like find_symbol(), but throws Failure if the symbol is missing.
void* symbol(const char* name);

struct DeleteTensor {
  void operator()(TF_Tensor* tensor) const { api().DeleteTensor(tensor); }
};
using Tensor = std::unique_ptr<TF_Tensor, DeleteTensor>;

class Status {
 public:
  Status() : status_(api().NewStatus()) {}
  explicit Status(const std::exception& error);
  ~Status() { api().DeleteStatus(status_); }
  Status(const Status&) = delete;
  Status& operator=(const Status&) = delete;

  [[nodiscard]] TSL_Status* get() const { return status_; }
  /// Throws Failure unless the status is success.
  void check() const;

 private:
  TSL_Status* status_;
};

Tensor input(TF_OpKernelContext* context, int index);
void set_output(TF_OpKernelContext* context, int index, const Tensor& tensor);

}  // namespace hvdrun::xla::tf
