#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/wire.h"

namespace hvdrun::rendezvous {

/// The largest value. A message that carries one is at most kMaxHeadBytes larger.
inline constexpr size_t kMaxValueBytes = size_t{8} << 20;
inline constexpr size_t kMaxHeadBytes = size_t{8} << 10;

/// A GET with this header is a wait. Horovod's own server ignores the header and answers 404.
inline constexpr char kWaitHeader[] = "Hvdrun-Wait";
/// With a wait: who will write the key, as a launched rank's number or kLauncher. Only that one's
/// exit ends the wait. Without it, the exit of any rank does. In the kGone reply that ends a wait,
/// it holds the rank that has exited.
inline constexpr char kWriterHeader[] = "Hvdrun-Writer";
inline constexpr char kLauncher[] = "launcher";

enum class Method : uint8_t {
  kPut,
  kGet,
  kDelete,
  /// A get that is answered only once the key exists, or with kGone.
  kWait,
  /// Withdraws the wait with the same id, whose client has hung up. It gets no reply.
  kCancel,
};

/// HTTP status codes.
enum class Status : uint16_t { kOk = 200, kBadRequest = 400, kNotFound = 404, kGone = 410 };

struct Request {
  /// Unique within one front.
  uint64_t id = 0;
  Method method = Method::kGet;
  std::string scope;
  std::string key;
  std::string value;  ///< Of a wait, its writer.

  HVDRUN_WIRE_FIELDS(id, method, scope, key, value)
};

struct Reply {
  uint64_t id = 0;
  Status status = Status::kOk;
  std::string body;
  std::optional<int32_t> gone_rank;  ///< With kGone.

  HVDRUN_WIRE_FIELDS(id, status, body, gone_rank)
};

}  // namespace hvdrun::rendezvous
