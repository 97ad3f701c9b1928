// The part of XLA's foreign function interface that the handler uses, declared here so that the
// build needs no framework. tests/frameworks/abi_check.cc compares it with their headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hvdrun::xla::ffi {

/// The oldest FFI version. Every field that the handlers use has the same offset in later versions.
inline constexpr int kMajorVersion = 0;
inline constexpr int kMinorVersion = 1;

inline constexpr int kMetadataExtension = 1;
inline constexpr int kStringAttribute = 4;

enum class DataType : int {
  kPred = 1,
  kS8 = 2,
  kS16 = 3,
  kS32 = 4,
  kS64 = 5,
  kU8 = 6,
  kU16 = 7,
  kU32 = 8,
  kU64 = 9,
  kF16 = 10,
  kF32 = 11,
  kF64 = 12,
  kC64 = 15,
  kBF16 = 16,
  kC128 = 18,
};

struct Api;
struct Context;
struct Error;

struct Extension {
  size_t struct_size;
  int type;
  Extension* next;
};

struct Version {
  size_t struct_size = sizeof(Version);
  Extension* extension_start = nullptr;
  int major_version = kMajorVersion;
  int minor_version = kMinorVersion;
};

struct Metadata {
  size_t struct_size;
  Version api_version;
  uint32_t traits;
};

struct MetadataExtension {
  Extension extension_base;
  Metadata* metadata;
};

struct ByteSpan {
  const char* ptr;
  size_t len;
};

struct Buffer {
  size_t struct_size;
  Extension* extension_start;
  DataType dtype;
  void* data;
  int64_t rank;
  int64_t* dims;
};

/// A call's operands, or its results.
struct Buffers {
  size_t struct_size;
  Extension* extension_start;
  int64_t size;
  int* types;
  Buffer** buffers;
};

struct Attributes {
  size_t struct_size;
  Extension* extension_start;
  int64_t size;
  int* types;
  ByteSpan** names;
  void** attrs;
};

struct CallFrame {
  size_t struct_size;
  Extension* extension_start;
  const Api* api;
  Context* ctx;
  int stage;
  Buffers args;
  Buffers rets;
  Attributes attrs;
};

using Handler = Error*(CallFrame*);

struct ErrorCreateArgs {
  size_t struct_size = sizeof(ErrorCreateArgs);
  Extension* extension_start = nullptr;
  const char* message = nullptr;
  int errc = 0;
};

struct ErrorMessageArgs {
  size_t struct_size = sizeof(ErrorMessageArgs);
  Extension* extension_start = nullptr;
  Error* error = nullptr;
  const char* message = nullptr;
  int errc = 0;  // since 0.4
};

struct RegisterArgs {
  size_t struct_size = sizeof(RegisterArgs);
  Extension* extension_start = nullptr;
  ByteSpan name{};
  ByteSpan platform{};
  Handler* earlier_stages[3]{};
  Handler* execute = nullptr;
  /// Later stages, then the traits. Version 0.4 added a stage, and zeros fit either layout.
  void* zeros[8]{};
};

struct StreamArgs {
  size_t struct_size = sizeof(StreamArgs);
  Extension* extension_start = nullptr;
  Context* ctx = nullptr;
  void* stream = nullptr;
};

struct Api {
  size_t struct_size;
  Extension* extension_start;
  Version api_version;
  const void* internal_api;
  Error* (*create_error)(ErrorCreateArgs*);
  void (*get_error_message)(ErrorMessageArgs*);
  void* destroy_error;
  Error* (*register_handler)(RegisterArgs*);
  Error* (*get_stream)(StreamArgs*);
};

}  // namespace hvdrun::xla::ffi
