#pragma once

#include <functional>
#include <string>
#include <vector>

#include "launcher/protocol/snapshot.h"

/// Formats ranks and stack frames for `hvdrun status` and for stall reports.
namespace hvdrun::launcher {

/// Replaces the control characters in text from a rank with '?', to protect the terminal.
std::string printable(std::string text);

/// The innermost frame of the user's program, or else the innermost of all. Null if there is none.
const protocol::Frame* place_of(const std::vector<protocol::Frame>& frames);
/// The same for the main thread.
const protocol::Frame* place_of(const protocol::RankSnapshot& snapshot);

/// "train.py:6 in load_batch", with the file's folders if `whole_path`.
std::string frame_text(const protocol::Frame& frame, bool whole_path);

/// A line for each frame, the outermost first, as in a traceback. Unless `whole`, long runs of
/// library frames are cut short.
std::string frames_text(const std::vector<protocol::Frame>& frames, std::string_view indent,
                        bool whole);

/// "0-2, 5", for ascending ranks. Unless `whole`, a long list is cut short.
std::string ranges_text(const std::vector<int>& ranks, bool whole = false);

/// "ranks 0-2, 5 on node1, node2".
std::string ranks_text(const std::vector<int>& ranks,
                       const std::function<std::string(int rank)>& host_of, bool whole = false);

}  // namespace hvdrun::launcher
