#include "launcher/record/job_record.h"

#include <nlohmann/json.hpp>
#include <random>

#include "base/format.h"

namespace hvdrun::record {
namespace {

using nlohmann::json;

constexpr size_t kIdLength = 16;

/// Calls `visit` with the key and the member of each field that every record has.
template <typename Record, typename Visit>
void each_field(Record& record, Visit visit) {
  visit("id", record.id);
  visit("name", record.name);
  visit("command", record.command);
  visit("directory", record.directory);
  visit("hosts", record.hosts);
  visit("ranks", record.ranks);
  visit("restarts", record.restarts);
  visit("detached", record.detached);
  visit("launcher_host", record.launcher.host);
  visit("boot_id", record.launcher.boot_id);
  visit("pid_namespace", record.launcher.pid_namespace);
  visit("pid", record.launcher.pid);
  visit("start_ticks", record.launcher.start_ticks);
  visit("launched", record.launched);
  visit("prefix", record.prefix);
  visit("timestamps", record.timestamps);
  visit("log_error", record.log_error);
}

/// The same for the fields of a job that has ended.
template <typename Record, typename Visit>
void each_final_field(Record& record, Visit visit) {
  visit("status", record.status);
  visit("stopped", record.stopped);
  visit("failure", record.failure);
  visit("output_bytes", record.output_bytes);
}

}  // namespace

NewerFormat::NewerFormat(const std::string& path, int64_t version, int known)
    : Error(sformat("{} has format version {}, and this hvdrun reads up to version {}\n  Use the "
                    "hvdrun that started the job.",
                    path, version, known)) {}

std::string make_job_id() {
  std::random_device random;
  return sformat("{:x}{:07x}{:08x}", 10 + random() % 6, random() >> 4, random());
}

bool is_job_id(std::string_view word) {
  return word.size() == kIdLength && word.find_first_not_of("0123456789abcdef") == word.npos;
}

std::string encode_record(const JobRecord& record) {
  json document{{"version", kRecordVersion}};
  const auto put = [&](const char* key, const auto& value) { document[key] = value; };
  each_field(record, put);
  if (record.started) put("started", *record.started);
  if (record.ended) {
    put("ended", *record.ended);
    each_final_field(record, put);
  }
  return document.dump(-1, ' ', false, json::error_handler_t::replace);
}

std::optional<JobRecord> decode_record(const std::string& text, const std::string& path) try {
  const json document = json::parse(text);
  bool is_damaged = false;
  const auto get = [&]<typename T>(const char* key, T& value) {
    // Converting a number such as 1e99 to an integer is undefined.
    is_damaged |= std::is_integral_v<T> && document.at(key).is_number_float();
    if (!is_damaged) document.at(key).get_to(value);
  };
  int64_t version = 0;
  get("version", version);
  if (version > kRecordVersion) throw NewerFormat(path, version, kRecordVersion);
  JobRecord record;
  each_field(record, get);
  if (document.contains("started")) get("started", record.started.emplace());
  if (document.contains("ended")) {
    get("ended", record.ended.emplace());
    each_final_field(record, get);
  }
  if (is_damaged) return std::nullopt;
  return record;
} catch (const json::exception&) {
  return std::nullopt;
}

}  // namespace hvdrun::record
