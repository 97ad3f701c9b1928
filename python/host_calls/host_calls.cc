#include "python/host_calls/host_calls.h"

#include <array>
#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

namespace hvdrun::host_calls {
namespace {

namespace ffi = xla::ffi;

constexpr int kUnknownErrorCode = 2;
constexpr size_t kMostErrorBytes = 8192;

class Counters {
 public:
  static Counters& instance() {
    static auto& counters = *new Counters;  // XLA's threads may outlive static objects.
    return counters;
  }

  int32_t next(int64_t id) {
    const std::lock_guard lock(mutex_);
    return static_cast<int32_t>(++counts_[id]);
  }

 private:
  std::mutex mutex_;
  std::map<int64_t, uint32_t> counts_;
};

std::atomic<hvdrun_python_callback>& python_callback() {
  static std::atomic<hvdrun_python_callback> callback = nullptr;
  return callback;
}

void require(bool condition, const char* problem) {
  if (!condition) throw std::runtime_error(std::string("hvdrun: ") + problem);
}

int64_t id_of(const ffi::CallFrame& frame) {
  require(frame.attrs.size == 1 && frame.attrs.types[0] == ffi::kStringAttribute,
          "the custom call is malformed");
  const auto& text = *static_cast<const ffi::ByteSpan*>(frame.attrs.attrs[0]);
  return std::stoll(std::string(text.ptr, text.len));
}

/// The buffer that follows the token.
const ffi::Buffer& words_in(const ffi::Buffers& list, int64_t rank) {
  require(list.size == 2 && list.buffers[1]->dtype == ffi::DataType::kS32 &&
              list.buffers[1]->rank == rank,
          "the custom call has the wrong buffers");
  return *list.buffers[1];
}

/// Copies between the host and one of the call's buffers, either way.
void copy(const ffi::CallFrame& frame, hvdrun_device device, void* to, const void* from,
          size_t bytes) {
  if (device == HVDRUN_CPU) {
    std::memcpy(to, from, bytes);
    return;
  }
  ffi::StreamArgs args{.ctx = frame.ctx};
  require(frame.api->get_stream(&args) == nullptr, "XLA gave a custom call no stream");
  int32_t index = 0;
  if (hvdrun_stream_device(device, args.stream, &index) != HVDRUN_OK ||
      hvdrun_copy(device, index, args.stream, to, from, bytes) != HVDRUN_OK) {
    throw std::runtime_error(std::string("hvdrun: ") + hvdrun_last_error());
  }
}

void count(const ffi::CallFrame& frame, hvdrun_device device) {
  const int32_t next = Counters::instance().next(id_of(frame));
  copy(frame, device, words_in(frame.rets, 0).data, &next, sizeof(next));
}

void call_python(const ffi::CallFrame& frame, hvdrun_device device) {
  const ffi::Buffer& buffer = words_in(frame.args, 2);
  std::vector<int32_t> words(buffer.dims[0] * buffer.dims[1]);
  if (!words.empty())
    copy(frame, device, words.data(), buffer.data, words.size() * sizeof(int32_t));
  const hvdrun_python_callback callback = python_callback();
  require(callback != nullptr, "a compiled function calls Python, but no callback is set");
  std::array<char, kMostErrorBytes> error{};
  callback(id_of(frame), words.data(), buffer.dims[0], buffer.dims[1], error.data(),
           error.size() - 1);
  if (error[0] != '\0') throw std::runtime_error(error.data());
  const int32_t one = 1;
  copy(frame, device, words_in(frame.rets, 0).data, &one, sizeof(one));
}

void do_nothing(const ffi::CallFrame& /*frame*/, hvdrun_device /*device*/) {}

template <auto kCall, hvdrun_device kDevice>
ffi::Error* handler(ffi::CallFrame* frame) {
  // XLA asks a handler for its version by calling it, and the rest of that frame is not valid.
  ffi::Extension* extension = frame->extension_start;
  if (extension != nullptr && extension->type == ffi::kMetadataExtension) {
    ffi::Metadata& metadata = *reinterpret_cast<ffi::MetadataExtension*>(extension)->metadata;
    metadata.api_version = {};
    metadata.traits = 0;
    return nullptr;
  }
  try {
    kCall(*frame, kDevice);
    return nullptr;
  } catch (const std::exception& error) {
    ffi::ErrorCreateArgs args{.message = error.what(), .errc = kUnknownErrorCode};
    return frame->api->create_error(&args);
  }
}

template <auto kCall>
ffi::Handler* handler_for(hvdrun_device device) {
  if (device == HVDRUN_CUDA) return handler<kCall, HVDRUN_CUDA>;
  if (device == HVDRUN_ROCM) return handler<kCall, HVDRUN_ROCM>;
  return handler<kCall, HVDRUN_CPU>;
}

}  // namespace
}  // namespace hvdrun::host_calls

void hvdrun_set_python_callback(hvdrun_python_callback callback) {
  hvdrun::host_calls::python_callback() = callback;
}

int32_t hvdrun_next_count(int64_t id) { return hvdrun::host_calls::Counters::instance().next(id); }

hvdrun::xla::ffi::Handler* hvdrun_count_handler(hvdrun_device device) {
  return hvdrun::host_calls::handler_for<hvdrun::host_calls::count>(device);
}

hvdrun::xla::ffi::Handler* hvdrun_call_python_handler(hvdrun_device device) {
  return hvdrun::host_calls::handler_for<hvdrun::host_calls::call_python>(device);
}

hvdrun::xla::ffi::Handler* hvdrun_wait_handler(hvdrun_device device) {
  return hvdrun::host_calls::handler_for<hvdrun::host_calls::do_nothing>(device);
}
