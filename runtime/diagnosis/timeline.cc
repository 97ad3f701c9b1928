#include "runtime/diagnosis/timeline.h"

#include <nlohmann/json.hpp>

#include "base/log.h"

namespace hvdrun::runtime {
namespace {

template <typename Span>
int64_t microseconds(Span span) {
  return std::chrono::duration_cast<std::chrono::microseconds>(span).count();
}

std::string label_of(hvdrun_op_kind kind) {
  std::string label(name_of(kind));
  for (char& c : label) c = static_cast<char>(std::toupper(c));
  return label;
}

std::string json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

void Timeline::start(const std::string& path, bool mark_cycles) {
  stop();
  const std::lock_guard lock(mutex_);
  if (file_ != nullptr) return;
  file_ = std::fopen(path.c_str(), "we");
  if (file_ == nullptr) {
    throw StatusError(HVDRUN_INVALID_ARGUMENT,
                      sformat("cannot write the timeline {}: {}", path, errno_text()));
  }
  // A forked child that exits would write out its copy of a stdio buffer.
  std::setvbuf(file_, nullptr, _IONBF, 0);
  path_ = path;
  mark_cycles_ = mark_cycles;
  started_ = Clock::now();
  const int64_t epoch = microseconds(std::chrono::system_clock::now().time_since_epoch());
  std::fputs(sformat(R"([{{"name": "process_name", "ph": "M", "pid": 0, )"
                     R"("args": {{"start_time_since_epoch_in_micros": {}}}}})",
                     epoch)
                 .c_str(),
             file_);
  write(R"("name": "process_sort_index", "ph": "M", "pid": 0, "args": {"sort_index": 0})");
  active_ = true;
}

void Timeline::stop() {
  const std::lock_guard lock(mutex_);
  if (file_ == nullptr) return;
  active_ = false;
  for (auto& [name, open] : tracks_) {
    while (open.depth > 0) end(open);
  }
  tracks_.clear();
  std::fputs("\n]\n", file_);
  const bool failed = std::ferror(file_) != 0;
  if (std::fclose(std::exchange(file_, nullptr)) != 0 || failed) {
    log(LogLevel::kWarning, "the timeline {} is incomplete: {}", path_, errno_text());
  }
}

void Timeline::submitted(const std::string& name, hvdrun_op_kind kind, int rank, bool first) {
  const std::lock_guard lock(mutex_);
  if (file_ == nullptr) return;
  Track& on = track(name);
  if (first) begin(on, "NEGOTIATE_" + label_of(kind));
  write(sformat(R"("name": "{}", "ph": "X", "pid": {}, "dur": 0)", rank, on.pid));
}

void Timeline::agreed(const std::string& name) {
  const std::lock_guard lock(mutex_);
  if (file_ != nullptr) end(track(name));
}

void Timeline::batch_started(std::span<const Task> tasks, std::string_view route) {
  const std::lock_guard lock(mutex_);
  if (file_ == nullptr) return;
  if (mark_cycles_) write(R"("name": "CYCLE_START", "ph": "i", "s": "g")");
  for (const Task& task : tasks) {
    if (task.request == nullptr) continue;
    Track& on = track(task.request->name);
    const std::string label = label_of(task.request->signature.kind);
    begin(on, label);
    begin(on, sformat("{}_{}", route, label));
  }
}

void Timeline::batch_finished(std::span<const Task> tasks) {
  const std::lock_guard lock(mutex_);
  if (file_ == nullptr) return;
  for (const Task& task : tasks) {
    if (task.request == nullptr) continue;
    const Request& request = *task.request;
    Track& on = track(request.name);
    end(on);
    end(on, request.tensors.empty() ? ""
                                    : sformat(R"(, "args": {{"dtype": "{}", "shape": "{}"}})",
                                              name_of(request.signature.tensors[0].dtype),
                                              shape_text(request.tensors[0].output_shape)));
  }
}

Timeline::Track& Timeline::track(const std::string& name) {
  const auto [entry, is_new] =
      tracks_.try_emplace(name, Track{static_cast<int>(tracks_.size()) + 1});
  const int pid = entry->second.pid;
  if (is_new) {
    write(sformat(R"("name": "process_name", "ph": "M", "pid": {}, "args": {{"name": {}}})", pid,
                  json_string(name)));
    write(sformat(
        R"("name": "process_sort_index", "ph": "M", "pid": {0}, "args": {{"sort_index": {0}}})",
        pid));
  }
  return entry->second;
}

void Timeline::begin(Track& track, const std::string& label) {
  ++track.depth;
  write(sformat(R"("name": "{}", "ph": "B", "pid": {})", label, track.pid));
}

void Timeline::end(Track& track, const std::string& more) {
  if (track.depth == 0) return;  // It began before the timeline did.
  --track.depth;
  write(sformat(R"("ph": "E", "pid": {}{})", track.pid, more));
}

void Timeline::write(const std::string& fields) {
  std::fputs(
      sformat(",\n{{{}, \"ts\": {}}}", fields, microseconds(Clock::now() - started_)).c_str(),
      file_);
}

}  // namespace hvdrun::runtime
