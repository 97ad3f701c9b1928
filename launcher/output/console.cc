#include "launcher/output/console.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "base/fd.h"
#include "base/format.h"
#include "base/message_file.h"
#include "base/plain_text.h"

namespace hvdrun::launcher {
namespace {

using protocol::Stream;

constexpr auto kTick = std::chrono::milliseconds(50);
constexpr const char* kStreamNames[] = {"stdout", "stderr"};
constexpr int kRankColours[] = {36, 32, 33, 35, 34, 96, 92, 93, 95, 94};

int source_of(protocol::ProcessId id, Stream stream) {
  return 4 * id.index + (id.is_rank() ? 0 : 2) + (stream == Stream::kStdout ? 0 : 1);
}

bool same_file(int a, int b) {
  struct stat first{};
  struct stat second{};
  return ::fstat(a, &first) == 0 && ::fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

bool wants_colour(const Environment& environment) {
  const auto value = [&](const char* name) {
    return environment.contains(name) ? environment.at(name) : "";
  };
  return value("NO_COLOR").empty() && value("TERM") != "dumb";
}

/// In the form of asctime(), as horovodrun has it.
std::string timestamp(std::time_t now) {
  std::tm parts{};
  ::localtime_r(&now, &parts);
  char text[64];
  return {text, std::strftime(text, sizeof text, "%a %b %e %H:%M:%S %Y", &parts)};
}

}  // namespace

Console::Console(EventLoop& loop, const JobSpec& spec, std::function<void()> closed)
    : spec_(spec),
      closed_(std::move(closed)),
      torchrun_logs_(spec.torchrun, writer_),
      writer_(loop, [this](int fd, int error) { write_failed(fd, error); }),
      ticker_(loop) {
  if (!spec.output.directory.empty()) folder_.emplace(spec.output.directory);
  for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
    if (fd == STDERR_FILENO && same_file(STDOUT_FILENO, fd)) break;
    const bool terminal = ::isatty(fd) != 0;
    streams_.push_back({.name = kStreamNames[fd - STDOUT_FILENO],
                        .fd = fd,
                        .merger = Screen({.terminal = terminal}, window_of(fd, terminal_type())),
                        .colour = terminal && wants_colour(spec.inherited_environment)});
  }
}

void Console::open(int ranks) {
  for (const int rank : spec_.output.ranks.value_or(std::vector<int>{})) {
    if (rank < ranks || spec_.elastic) continue;
    throw InputError(
        sformat("cannot show the output of rank {}: the job's last rank is {}", rank, ranks - 1));
  }
  // A single rank's bytes pass unchanged without a prefix.
  const bool shares_screen = spec_.output.prefix || ranks > 1 || shown_.size() > 1;
  for (Destination& stream : streams_) stream.merger.separate_bars(shares_screen);
  if (digits_ == 0) digits_ = std::to_string(ranks - 1).size();
  for (int rank = static_cast<int>(shown_.size()); rank < ranks; ++rank) {
    const auto& chosen = spec_.output.ranks;
    shown_.push_back(!chosen || std::ranges::find(*chosen, rank) != chosen->end());
    if (!folder_) continue;
    reserve_descriptors(10 * shown_.size());
    add_files(rank);
  }
}

void Console::add_files(int rank) {
  for (const char* stream : kStreamNames) {
    auto [path, file] = folder_->open(rank, digits_, stream);
    files_.push_back({.name = path,
                      .fd = file.get(),
                      .merger = Screen({.single_source = true}),
                      .owned = std::move(file)});
  }
}

std::array<Console::Destination*, 2> Console::destinations(protocol::ProcessId id,
                                                           std::optional<int> rank, Stream stream) {
  Destination* standard = stream == Stream::kStdout ? &streams_.front() : &streams_.back();
  if (!rank) return {standard, nullptr};
  return {shown_.at(*rank) && torchrun_logs_.shows(id, stream) ? standard : nullptr,
          files_.empty() ? nullptr : &files_[2 * *rank + static_cast<int>(stream)]};
}

std::string Console::prefix(protocol::ProcessId id, std::optional<int> rank, Stream stream,
                            bool colour) const {
  std::string text = spec_.output.timestamps ? timestamp(time_.value_or(std::time(nullptr))) : "";
  if (!spec_.output.prefix || !rank) return text.empty() ? text : text + " ";
  text += torchrun_logs_.prefix(id, stream)
              .value_or(sformat("[{}]<{}>:", *rank, kStreamNames[static_cast<int>(stream)]));
  if (!colour) return text;
  return sformat("\x1b[{}m{}\x1b[0m", kRankColours[*rank % std::size(kRankColours)], text);
}

template <typename Step>
void Console::emit(Destination& destination, const Step& step) {
  std::string bytes;
  step(destination.merger, bytes);
  writer_.write(destination.fd, std::move(bytes));
}

void Console::write(const protocol::Output& output, std::optional<int> rank,
                    EventLoop::Callback written) {
  if (copy_) copy_->write(output, rank, destinations(output.id, rank, output.stream)[0] != nullptr);
  for (Destination* destination : destinations(output.id, rank, output.stream)) {
    if (!destination) continue;
    emit(*destination, [&](Screen& merger, std::string& out) {
      out.reserve(output.bytes.size() * 3 / 2);
      merger.add(source_of(output.id, output.stream),
                 prefix(output.id, rank, output.stream, destination->colour), output.bytes, out);
    });
  }
  torchrun_logs_.write(output);
  writer_.then(std::move(written));
  tick_soon();
}

void Console::tick_soon() {
  if (std::exchange(ticking_, true)) return;
  // Ticks pause while a slow reader blocks the ranks. Otherwise their lines would be split.
  ticker_.after(kTick, [this] { writer_.then([this] { tick(); }); });
}

void Console::tick() {
  ticking_ = false;
  for (auto* group : {&streams_, &files_}) {
    for (Destination& destination : *group) {
      emit(destination, [this](Screen& merger, std::string& out) {
        if (merger.tick(out)) tick_soon();
      });
    }
  }
}

void Console::end_lines(protocol::ProcessId id, std::optional<int> rank) {
  if (copy_) copy_->end_lines(id, rank);
  for (const Stream stream : {Stream::kStdout, Stream::kStderr}) {
    for (Destination* destination : destinations(id, rank, stream)) {
      if (!destination) continue;
      emit(*destination,
           [&](Screen& merger, std::string& out) { merger.flush(source_of(id, stream), out); });
    }
  }
}

void Console::announce(const std::string& message) {
  const std::string line = sformat("hvdrun: {}\n", plain_text(message));
  save_message(line);
  emit(streams_.back(), [&](Screen& merger, std::string& out) { merger.add_lines(line, out); });
}

bool Console::draw(const Drawing& drawing) {
  for (Destination* stream : {&streams_.back(), &streams_.front()}) {
    if (::isatty(stream->fd) == 0) continue;
    emit(*stream, drawing);
    return true;
  }
  return false;
}

std::string Console::terminal_type() const {
  const Environment& environment = spec_.inherited_environment;
  return environment.contains("TERM") ? environment.at("TERM") : "";
}

void Console::report(const std::string& block) { announce(block); }

void Console::end_attempt() {
  torchrun_logs_.end_attempt();
  for (auto* group : {&streams_, &files_}) {
    for (Destination& destination : *group) {
      emit(destination, [&](Screen& merger, std::string& out) {
        merger.flush_all(out);
        if (::isatty(destination.fd)) merger.end_line(out);
      });
    }
  }
}

void Console::write_failed(int fd, int error) {
  const bool standard = fd == STDOUT_FILENO || fd == STDERR_FILENO;
  if (standard && error == EPIPE) return closed_();
  lost_output_ = true;
  const auto& group = standard ? streams_ : files_;
  const auto own = std::ranges::find(group, fd, &Destination::fd);
  announce(sformat("warning: cannot write to {}: {}; the job goes on without it",
                   own != group.end() ? own->name : torchrun_logs_.path_of(fd), errno_text(error)));
}

}  // namespace hvdrun::launcher
