#include "launcher/job/foreign_runtimes.h"

#include <algorithm>
#include <span>

#include "base/text.h"

namespace hvdrun::launcher {
namespace {

struct Phrase {
  std::string_view words;
  /// Must be on the same line, where any network program might print the words.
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

}  // namespace

bool tells_of_lost_peer(std::string_view stderr_tail) { return has_any(stderr_tail, kPhrases); }

bool tells_of_timeout(std::string_view stderr_tail) {
  return has_any(stderr_tail, kTimeoutPhrases);
}

}  // namespace hvdrun::launcher
