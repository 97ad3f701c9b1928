#include "launcher/inspection/place_text.h"

#include <algorithm>

#include "base/format.h"
#include "base/text.h"

namespace hvdrun::launcher {
namespace {

using protocol::Frame;

// Of a run of library frames, the call into the library and the innermost ones tell the most.
constexpr size_t kInnerLibraryFrames = 2;

}  // namespace

std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return text;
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

std::string frames_text(const std::vector<Frame>& frames, std::string_view indent, bool whole) {
  std::string text;
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    text += sformat("{}{}\n", indent, frame_text(*frame, true));
    if (whole || !frame->in_library) continue;
    const auto run_end = std::ranges::find(frame, frames.rend(), false, &Frame::in_library);
    const auto hidden = run_end - frame - 1 - static_cast<ptrdiff_t>(kInnerLibraryFrames);
    if (hidden < 2) continue;
    text += sformat("{}... {} more library frames\n", indent, hidden);
    frame += hidden;
  }
  return text;
}

std::string ranges_text(const std::vector<int>& ranks, bool whole) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    runs.push_back(first == last ? std::to_string(ranks[first])
                                 : sformat("{}-{}", ranks[first], ranks[last]));
  }
  return short_list(runs, whole ? runs.size() : 8);
}

std::string ranks_text(const std::vector<int>& ranks,
                       const std::function<std::string(int rank)>& host_of, bool whole) {
  std::vector<std::string> hosts;
  for (const int rank : ranks) {
    std::string host = host_of(rank);
    if (hosts.empty() || hosts.back() != host) hosts.push_back(std::move(host));
  }
  return sformat("rank{} {} on {}", ranks.size() == 1 ? "" : "s", ranges_text(ranks, whole),
                 short_list(hosts, whole ? hosts.size() : 4));
}

}  // namespace hvdrun::launcher
