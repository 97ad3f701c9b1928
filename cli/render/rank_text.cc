#include "cli/render/rank_text.h"

#include <algorithm>

#include "base/format.h"
#include "base/text.h"

namespace hvdrun::cli {

std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return text;
}

std::string job_heading(const launcher::JobStatus& job) {
  return sformat("job {}: {}, {}, running for {:.0f} s\n", job.pid, printable(job.program),
                 count_of(job.ranks.size(), "rank"), job.running_seconds);
}

const protocol::Frame* place_of(const std::vector<protocol::Frame>& frames) {
  if (frames.empty()) return nullptr;
  const auto own = std::ranges::find(frames, false, &protocol::Frame::in_library);
  return own == frames.end() ? &frames.front() : &*own;
}

const protocol::Frame* place_of(const protocol::RankSnapshot& snapshot) {
  return snapshot.threads.empty() ? nullptr : place_of(snapshot.threads.front().frames);
}

std::string frame_text(const protocol::Frame& frame, bool whole_path) {
  const std::string file = whole_path ? frame.file : frame.file.substr(frame.file.rfind('/') + 1);
  return printable(sformat("{}:{} in {}", file, frame.line, frame.function));
}

std::string state_text(char state) {
  switch (state) {
    case 'R':
      return "running";
    case 'S':
    case 'I':
      return "sleeping";
    case 'D':
      return "waiting for a disk or driver";
    case 'T':
      return "stopped";
    case 't':
      return "stopped by a debugger";
    case 'Z':
      return "ended";
    default:
      return "in an unknown state";
  }
}

std::string condition_of(const protocol::RankSnapshot& snapshot) {
  if (snapshot.state == 'T' || snapshot.state == 't' || snapshot.state == 'D') {
    return state_text(snapshot.state);
  }
  return snapshot.responsive == false ? "holding the GIL" : "";
}

}  // namespace hvdrun::cli
