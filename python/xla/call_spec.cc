#include "python/xla/call_spec.h"

#include <charconv>

#include "python/xla/host_function.h"

namespace hvdrun::xla {
namespace {

bool read_field(CallSpec& spec, std::string_view key, std::string_view value) {
  const auto read = [&](std::string_view wanted, auto& field) {
    const char* last = value.data() + value.size();
    if (key != wanted) return false;
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): `last` gives the size.
    const auto [end, error] = std::from_chars(value.data(), last, field);
    return error == std::errc() && end == last;
  };
  return read("kind", spec.kind) || read("reduction", spec.reduction) ||
         read("process_set", spec.process_set) || read("peer", spec.peer) ||
         read("queue_repeats", spec.queue_repeats) || read("prescale", spec.prescale) ||
         read("postscale", spec.postscale) || read("has_splits", spec.has_splits) ||
         read("tensors", spec.tensors) || read("has_counts", spec.has_counts) ||
         read("bounded", spec.bounded) || read("wave", spec.wave) ||
         read("compilable", spec.compilable);
}

}  // namespace

CallSpec CallSpec::parse(std::string_view text) {
  constexpr std::string_view kName = "name=";
  CallSpec spec;
  while (!text.starts_with(kName)) {
    const std::string_view word = text.substr(0, text.find(' '));
    const size_t equals = word.find('=');
    if (word.size() == text.size() || equals == std::string_view::npos ||
        !read_field(spec, word.substr(0, equals), word.substr(equals + 1))) {
      throw Failure(Code::kInvalidArgument,
                    "hvdrun: cannot read '" + std::string(word) + "' in a collective's settings");
    }
    text.remove_prefix(word.size() + 1);
  }
  spec.name = text.substr(kName.size());
  return spec;
}

const runtime::OperationTraits& CallSpec::traits() const {
  static constexpr runtime::OperationTraits kHostCallTraits{
      .number = static_cast<hvdrun_op_kind>(kHostCall),
      .name = "host call",
      .tensors = runtime::OperationTraits::Tensors::kOne};
  return kind == kHostCall ? kHostCallTraits
                           : runtime::traits_of(static_cast<hvdrun_op_kind>(kind));
}

hvdrun_op CallSpec::op() const {
  hvdrun_op op = hvdrun_op_defaults(static_cast<hvdrun_op_kind>(kind));
  op.name = name.empty() ? nullptr : name.c_str();
  op.queue_repeats = queue_repeats;
  op.process_set = process_set;
  op.reduction = static_cast<hvdrun_reduction>(reduction);
  op.prescale = prescale;
  op.postscale = postscale;
  op.peer = peer;
  return op;
}

Failure CallSpec::failure(Code code, std::string_view message) const {
  const bool is_named = message.find(name) != std::string_view::npos;
  return {code, "hvdrun: " + (is_named ? "" : name + ": ") + std::string(message)};
}

Failure CallSpec::failure(hvdrun_status status, std::string_view message) const {
  switch (status) {
    case HVDRUN_INVALID_ARGUMENT:
      return failure(Code::kInvalidArgument, message);
    case HVDRUN_MISMATCH:
    case HVDRUN_NOT_INITIALIZED:
      return failure(Code::kFailedPrecondition, message);
    case HVDRUN_UNSUPPORTED:
      return failure(Code::kUnimplemented, message);
    default:
      return failure(Code::kUnknown, message);
  }
}

void CallSpec::check(hvdrun_status status) const {
  if (status != HVDRUN_OK) throw failure(status, hvdrun_last_error());
}

}  // namespace hvdrun::xla
