// Compares our own declarations of XLA's and TensorFlow's C interfaces with a framework's headers.
// test_native.py compiles it against each framework that is installed.

#include <type_traits>

#include "python/xla/xla_ffi.h"
#include "xla/ffi/api/c_api.h"

namespace ffi = hvdrun::xla::ffi;

#if XLA_FFI_API_MINOR >= 4
#define XLA_FFI_Error_GetMessage XLA_FFI_Error_GetDetails
using XLA_FFI_Error_GetMessage_Args = XLA_FFI_Error_GetDetails_Args;
#endif

#define SAME_FIELD(Ours, ours, Theirs, theirs)                                    \
  static_assert(offsetof(ffi::Ours, ours) == offsetof(XLA_FFI_##Theirs, theirs)); \
  static_assert(sizeof(ffi::Ours::ours) == sizeof(XLA_FFI_##Theirs{}.theirs))
#define SAME_VALUE(ours, theirs) static_assert(static_cast<int>(ours) == static_cast<int>(theirs))

SAME_VALUE(ffi::kMajorVersion, XLA_FFI_API_MAJOR);
SAME_VALUE(ffi::kMetadataExtension, XLA_FFI_Extension_Metadata);
SAME_VALUE(ffi::kStringAttribute, XLA_FFI_AttrType_STRING);
SAME_VALUE(ffi::DataType::kPred, XLA_FFI_DataType_PRED);
SAME_VALUE(ffi::DataType::kS8, XLA_FFI_DataType_S8);
SAME_VALUE(ffi::DataType::kS16, XLA_FFI_DataType_S16);
SAME_VALUE(ffi::DataType::kS32, XLA_FFI_DataType_S32);
SAME_VALUE(ffi::DataType::kS64, XLA_FFI_DataType_S64);
SAME_VALUE(ffi::DataType::kU8, XLA_FFI_DataType_U8);
SAME_VALUE(ffi::DataType::kU16, XLA_FFI_DataType_U16);
SAME_VALUE(ffi::DataType::kU32, XLA_FFI_DataType_U32);
SAME_VALUE(ffi::DataType::kU64, XLA_FFI_DataType_U64);
SAME_VALUE(ffi::DataType::kF16, XLA_FFI_DataType_F16);
SAME_VALUE(ffi::DataType::kBF16, XLA_FFI_DataType_BF16);
SAME_VALUE(ffi::DataType::kF32, XLA_FFI_DataType_F32);
SAME_VALUE(ffi::DataType::kF64, XLA_FFI_DataType_F64);
SAME_VALUE(ffi::DataType::kC64, XLA_FFI_DataType_C64);
SAME_VALUE(ffi::DataType::kC128, XLA_FFI_DataType_C128);

SAME_FIELD(Metadata, api_version, Metadata, api_version);
SAME_FIELD(Metadata, traits, Metadata, traits);
SAME_FIELD(MetadataExtension, metadata, Metadata_Extension, metadata);
SAME_FIELD(Buffer, dtype, Buffer, dtype);
SAME_FIELD(Buffer, data, Buffer, data);
SAME_FIELD(Buffer, rank, Buffer, rank);
SAME_FIELD(Buffer, dims, Buffer, dims);
SAME_FIELD(Buffers, size, Args, size);
SAME_FIELD(Buffers, buffers, Args, args);
SAME_FIELD(Buffers, buffers, Rets, rets);
SAME_FIELD(Attributes, types, Attrs, types);
SAME_FIELD(Attributes, attrs, Attrs, attrs);
SAME_FIELD(CallFrame, api, CallFrame, api);
SAME_FIELD(CallFrame, ctx, CallFrame, ctx);
SAME_FIELD(CallFrame, args, CallFrame, args);
SAME_FIELD(CallFrame, rets, CallFrame, rets);
SAME_FIELD(CallFrame, attrs, CallFrame, attrs);
SAME_FIELD(ErrorCreateArgs, message, Error_Create_Args, message);
SAME_FIELD(ErrorCreateArgs, errc, Error_Create_Args, errc);
SAME_FIELD(ErrorMessageArgs, message, Error_GetMessage_Args, message);
SAME_FIELD(RegisterArgs, platform, Handler_Register_Args, platform);
SAME_FIELD(RegisterArgs, execute, Handler_Register_Args, bundle.execute);
static_assert(sizeof(ffi::RegisterArgs) >= sizeof(XLA_FFI_Handler_Register_Args));
static_assert(sizeof(ffi::ErrorMessageArgs) >= sizeof(XLA_FFI_Error_GetMessage_Args));
SAME_FIELD(StreamArgs, stream, Stream_Get_Args, stream);
SAME_FIELD(Api, api_version, Api, api_version);
SAME_FIELD(Api, create_error, Api, XLA_FFI_Error_Create);
SAME_FIELD(Api, get_error_message, Api, XLA_FFI_Error_GetMessage);
SAME_FIELD(Api, register_handler, Api, XLA_FFI_Handler_Register);
SAME_FIELD(Api, get_stream, Api, XLA_FFI_Stream_Get);

#if __has_include("tensorflow/c/kernels.h")
#include "python/xla/tf_api.h"
#include "tensorflow/c/kernels.h"
#include "tensorflow/c/ops.h"

namespace hvdrun::xla::tf {

/// TensorFlow's type for one of ours.
template <typename T>
using Theirs = std::conditional_t<std::is_same_v<T, Code>, TF_Code,
                                  std::conditional_t<std::is_same_v<T, DataType>, TF_DataType, T>>;
template <typename Result, typename... Parameters>
using Function = Theirs<Result>(Theirs<Parameters>...);

#define SAME_FUNCTION(name, ...) \
  static_assert(std::is_same_v<Function<__VA_ARGS__>, decltype(TF_##name)>);
HVDRUN_TF_FUNCTIONS(SAME_FUNCTION)

using enum DataType;
constexpr std::pair<DataType, TF_DataType> kTypes[] = {
    {kBool, TF_BOOL},         {kInt8, TF_INT8},           {kInt16, TF_INT16},
    {kInt32, TF_INT32},       {kInt64, TF_INT64},         {kUint8, TF_UINT8},
    {kUint16, TF_UINT16},     {kUint32, TF_UINT32},       {kUint64, TF_UINT64},
    {kHalf, TF_HALF},         {kFloat, TF_FLOAT},         {kDouble, TF_DOUBLE},
    {kBfloat16, TF_BFLOAT16}, {kComplex64, TF_COMPLEX64}, {kComplex128, TF_COMPLEX128}};
static_assert([] {
  for (const auto& [ours, theirs] : kTypes) {
    if (static_cast<int>(ours) != theirs) return false;
  }
  return true;
}());

}  // namespace hvdrun::xla::tf
#endif
