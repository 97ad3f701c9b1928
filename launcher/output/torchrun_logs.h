#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>

#include "base/fd.h"
#include "launcher/output/async_writer.h"
#include "launcher/protocol/messages.h"
#include "launcher/spec/torchrun_options.h"

namespace hvdrun::launcher {

/// Implements torchrun's output flags: writes their files, and decides what the terminal shows. As
/// under torchrun, each host has a folder with attempt_N/LOCAL_RANK/stdout.log, stderr.log and
/// error.json. Use it from the loop's thread.
class TorchrunLogs {
 public:
  /// Throws InputError if the folder of --log-dir cannot be made.
  TorchrunLogs(const TorchrunOptions& options, AsyncWriter& writer);

  /// Opens the files of a rank that is about to start on the machine called `host_name`. Throws
  /// InputError.
  void start(const protocol::Spawn& spawn, const std::string& host, const std::string& host_name);
  void write(const protocol::Output& output);
  /// Saves the error that the rank has recorded, if any.
  void finish(const protocol::Exit& exit);
  /// Closes this attempt's files, once they have been written.
  void end_attempt();

  [[nodiscard]] bool shows(protocol::ProcessId id, protocol::Stream stream) const;
  /// The prefix of a stream that --tee shows. Nothing for any other.
  [[nodiscard]] std::optional<std::string> prefix(protocol::ProcessId id,
                                                  protocol::Stream stream) const;
  /// The path of an open log file. Empty if `fd` does not belong to this object.
  [[nodiscard]] std::string path_of(int fd) const;

 private:
  /// Where one stream of one rank goes.
  struct Route {
    bool shown = true;
    std::optional<std::string> prefix;
    int file = -1;
    int filtered_file = -1;
    std::string unfinished_line;  ///< Kept only for `filtered_file`.
  };
  struct Rank {
    std::string folder;
    std::array<Route, 2> routes;  ///< By protocol::Stream.
  };

  std::string attempt_folder(const std::string& run_id, const std::string& host);
  int open(const std::string& path);
  void copy_matching_lines(Route& route, protocol::Stream stream, std::string_view bytes);
  void end_lines(Rank& rank);
  [[nodiscard]] const Route* route_of(protocol::ProcessId id, protocol::Stream stream) const;

  const TorchrunOptions& options_;
  AsyncWriter& writer_;
  std::string root_;  ///< Empty if no files are written.
  std::map<std::string, std::string> folders_by_host_;
  int attempt_ = 0;
  std::map<protocol::ProcessId, Rank> ranks_;
  std::map<std::string, Fd> files_;  ///< By path.
};

}  // namespace hvdrun::launcher
