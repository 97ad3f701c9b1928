#pragma once

#include <span>
#include <string>
#include <vector>

#include "python/xla/call_spec.h"
#include "python/xla/place.h"
#include "python/xla/scratch.h"
#include "python/xla/xla_ffi.h"

namespace hvdrun::xla {

size_t bytes_of(const ffi::Buffer& buffer);

/// One collective in an XLA program, from hvdrun_start to hvdrun_done. One thread at a time may use
/// it.
///
/// If another operation fails in between, XLA frees the collective's buffers at once. So on the CPU
/// the runtime works on copies that this object owns, except in Mode::kBlocking.
///
/// `buffers` holds the inputs, followed by one result for each input. `counts`, which may be null,
/// is an int32 vector of three parts: the rows in use of each input, the rows expected of each
/// result, and the splits. finish() returns the rows and the splits received in the last two parts.
class XlaCall {
 public:
  using Buffers = std::span<ffi::Buffer* const>;
  enum class Mode {
    kOnDevice,  // The runtime works on XLA's buffers on a GPU.
    kOnCopies,  // The runtime works on this object's copies in host memory.
    kBlocking,  // The runtime works on XLA's buffers on the CPU, and the constructor waits.
  };

  /// Submits the collective. Only kBlocking waits for other ranks. Throws Failure.
  XlaCall(CallSpec spec, Buffers buffers, const ffi::Buffer* counts, const Place& place, Mode mode);
  /// Waits until the runtime has finished with the memory.
  ~XlaCall();
  XlaCall(const XlaCall&) = delete;
  XlaCall& operator=(const XlaCall&) = delete;

  /// Waits for the results, and orders `stream` after them. Throws Failure.
  void finish(Buffers buffers, const ffi::Buffer* counts, void* stream);

  [[nodiscard]] const CallSpec& spec() const { return spec_; }
  /// Whether the collective has yet to end. Does not wait.
  [[nodiscard]] bool is_pending() const;
  /// Whether the runtime may still use memory that the call owns. Does not wait.
  [[nodiscard]] bool needs_own_memory() const;

 private:
  struct Array {
    void* data;
    hvdrun_dtype dtype;
    size_t element_bytes;
    std::vector<int64_t> shape;

    [[nodiscard]] size_t bytes() const;
  };

  static void* allocate(void* user, int32_t index, const int64_t* shape, int32_t ndim);

  [[nodiscard]] bool keeps_shape() const;
  [[nodiscard]] Array& result(int index);
  void read_counts(const ffi::Buffer& counts);
  void write_counts(const ffi::Buffer& counts);
  void check_results();
  void move_to_own_memory();
  void call_host();
  void submit();
  /// Gives each result the shape that arrived, or throws Failure if that does not fit.
  void read_result_shapes();
  /// Whether a result of this shape suits its buffer. If not, `misfit_` says why.
  bool fits(int index, std::span<const int64_t> shape);
  /// Copies between host memory and the call's device, in either direction.
  void copy(void* to, const void* from, size_t bytes) const;

  CallSpec spec_;
  Place place_;
  Mode mode_;
  std::vector<Array> arrays_;
  Scratch own_memory_;
  std::vector<int32_t> counts_;
  std::string misfit_;
  hvdrun_handle handle_ = nullptr;
  bool is_finished_ = false;
};

}  // namespace hvdrun::xla
