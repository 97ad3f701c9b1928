#include "launcher/job/foreign_runtimes.h"

#include <algorithm>
#include <optional>
#include <span>

#include "base/text.h"
#include "launcher/inspection/place_text.h"

namespace hvdrun::launcher {
namespace {

struct Phrase {
  std::string_view words;
  /// Text that must be on the same line, for a message that any network program might print.
  std::string_view source;
};

constexpr Phrase kPhrases[] = {{"Connection closed by peer", ""},
                               {"Connection closed by remote peer", ""},
                               {"Connection was likely closed", ""},
                               {"remote process exited", ""},
                               {"Horovod has been shut down", ""},
                               {"Connection reset by peer", "gloo"},
                               {"Connection reset by peer", "NCCL"},
                               {"Connection reset by peer", "c10d"},
                               {"Connection reset by peer", "torch.distributed"},
                               {"Broken pipe", "gloo"}};

constexpr Phrase kTimeoutPhrases[] = {{"Timed out", "gloo"},
                                      {"timed out", "gloo"},
                                      {"timeout", "gloo"},
                                      {"Timed out waiting", "operation to complete"},
                                      {"connectFullMesh failed", ""},
                                      {"collective operation timeout", ""},
                                      {"failed to pass monitoredBarrier", ""},
                                      {"DistStoreError", ""},
                                      {"DistNetworkError", ""},
                                      {"ncclRemoteError", ""},
                                      {"timed out", "c10d"}};

bool has_any(std::string_view text, std::span<const Phrase> phrases) {
  return std::ranges::any_of(split(text, "\n"), [&](std::string_view line) {
    return std::ranges::any_of(phrases, [&](const Phrase& phrase) {
      return contains(line, phrase.words) && contains(line, phrase.source);
    });
  });
}

/// Reads `File "train.py", line 9, in main`, where faulthandler leaves out the second comma.
std::optional<protocol::Frame> parse_frame(std::string_view line) {
  constexpr std::string_view kFile = "  File \"";
  constexpr std::string_view kLine = "\", line ";
  const size_t start = line.find(kFile);
  const size_t end = line.rfind(kLine);
  if (start == line.npos || end == line.npos || end < start + kFile.size()) return std::nullopt;
  const auto words = split(line.substr(end + kLine.size()), ", \r");
  const auto number = words.size() == 3 ? parse_integer(words[0]) : std::nullopt;
  if (!number) return std::nullopt;
  const std::string file(line.substr(start + kFile.size(), end - start - kFile.size()));
  const bool in_library = file.starts_with("<frozen ") || contains(file, "/lib/python") ||
                          contains(file, "/lib64/python") || contains(file, "-packages/");
  return protocol::Frame{file, static_cast<int>(*number), std::string(words[2]), in_library};
}

}  // namespace

bool tells_of_lost_peer(std::string_view stderr_tail) { return has_any(stderr_tail, kPhrases); }

bool tells_of_timeout(std::string_view stderr_tail) {
  return has_any(stderr_tail, kTimeoutPhrases);
}

bool tells_of_size_mismatch(std::string_view stderr_tail) {
  return contains(stderr_tail, "op.preamble.length <= op.nbytes");
}

std::string place_in_traceback(std::string_view stderr_tail) {
  std::string place;
  bool innermost_first = false;
  for (const std::string_view line : split(stderr_tail, "\n")) {
    if (contains(line, "(most recent call ")) {
      innermost_first = contains(line, "call first");
      place.clear();
    }
    const std::optional<protocol::Frame> frame = parse_frame(line);
    if (!frame || frame->in_library) continue;
    if (place.empty() || !innermost_first) place = frame_text(*frame, true);
  }
  return place;
}

}  // namespace hvdrun::launcher
