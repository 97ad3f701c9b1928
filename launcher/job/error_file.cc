#include "launcher/job/error_file.h"

#include <fcntl.h>

#include <ctime>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/fd.h"
#include "base/format.h"
#include "launcher/spec/wording.h"

namespace hvdrun::launcher {
namespace {

using nlohmann::json;

/// Returns a discarded value for anything but JSON. What is nested deeper than a record needs is
/// left out, since copying and printing it would recurse.
json parse(const std::string& text) {
  constexpr int kDeepest = 16;
  return json::parse(
      text, [](int depth, json::parse_event_t, json&) { return depth <= kDeepest; }, false);
}

/// Empty unless `document` has text at `path`.
std::string text_at(const json& document, const char* path) {
  const json::json_pointer pointer(path);
  if (!document.contains(pointer) || !document[pointer].is_string()) return "";
  return document[pointer].get<std::string>();
}

json record_of(const Outcome& outcome) {
  json record = parse(outcome.recorded_error);
  // torchrun needs a timestamp beside a message of this form.
  if (text_at(record, "/message/extraInfo/timestamp").empty()) {
    record = {{"message",
               {{"message", outcome.report},
                {"extraInfo",
                 {{"py_callstack", ""}, {"timestamp", std::to_string(std::time(nullptr))}}}}}};
  }
  record["message"]["errorCode"] = outcome.status;
  return record;
}

}  // namespace

std::string recorded_text(const std::string& file_content) {
  const json record = parse(file_content);
  for (const char* path : {"/message/extraInfo/py_callstack", "/message/message", "/message"}) {
    std::string text = text_at(record, path);
    // This is the traceback of an exception that was recorded without being raised.
    if (!text.empty() && text != "NoneType: None\n") return text;
  }
  return "";
}

void write_error_file(const JobSpec& spec, const Outcome& outcome) {
  const auto variable = spec.inherited_environment.find("TORCHELASTIC_ERROR_FILE");
  if (variable == spec.inherited_environment.end() || variable->second.empty()) return;
  if (outcome.status == 0 || outcome.report.empty()) return;
  const std::string& path = variable->second;
  const std::string text = record_of(outcome).dump(-1, ' ', true, json::error_handler_t::replace);
  const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK | O_CLOEXEC, 0666));
  if (file && write_all(file.get(), text)) return;
  announce(sformat("warning: cannot write {}, which TORCHELASTIC_ERROR_FILE names: {}", path,
                   errno_text()));
}

}  // namespace hvdrun::launcher
