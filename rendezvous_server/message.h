#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/wire.h"

namespace hvdrun::rendezvous {

/// The size limit for a value. A whole HTTP message is at most kMaxHeadBytes larger.
inline constexpr size_t kMaxValueBytes = size_t{8} << 20;
inline constexpr size_t kMaxHeadBytes = size_t{8} << 10;

/// A GET with this header is a wait. Horovod's own server ignores the header and answers 404.
inline constexpr char kWaitHeader[] = "Hvdrun-Wait";
/// In a wait, this header names the process that will write the key: a rank's number at launch, or
/// kLauncher. The wait then ends with kGone only if that process exits; without the header, it ends
/// if any rank exits. In a kGone reply, the header holds the rank that exited.
inline constexpr char kWriterHeader[] = "Hvdrun-Writer";
inline constexpr char kLauncher[] = "launcher";

enum class Method : uint8_t {
  kPut,
  kGet,
  kDelete,
  /// A get that is answered only once the key exists, or with kGone.
  kWait,
  /// Cancels the wait with the same id, because its client disconnected. A cancel gets no reply.
  kCancel,
};

/// HTTP status codes.
enum class Status : uint16_t { kOk = 200, kBadRequest = 400, kNotFound = 404, kGone = 410 };

struct Request {
  /// Unique among the requests of one HttpFront.
  uint64_t id = 0;
  Method method = Method::kGet;
  std::string scope;
  std::string key;
  std::string value;  ///< For kWait, the value of kWriterHeader.

  HVDRUN_WIRE_FIELDS(id, method, scope, key, value)
};

struct Reply {
  uint64_t id = 0;
  Status status = Status::kOk;
  std::string body;
  std::optional<int32_t> gone_rank;  ///< With kGone, the rank that exited.

  HVDRUN_WIRE_FIELDS(id, status, body, gone_rank)
};

}  // namespace hvdrun::rendezvous
