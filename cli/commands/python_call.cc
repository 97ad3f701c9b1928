#include "cli/commands/python_call.h"

#include <fcntl.h>

#include <cstdint>

#include "base/error.h"
#include "base/fd.h"
#include "base/format.h"

namespace hvdrun::cli {
namespace {

/// False if the value is absent.
bool save(const rendezvous::Store& store, const std::string& name, const std::string& folder) {
  const auto piece = [&](int index) { return store.find("result", sformat("{}.{}", name, index)); };
  if (piece(0) == nullptr) return false;
  const std::string path = sformat("{}/{}", folder, name);
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  for (int index = 0; piece(index) != nullptr; ++index) {
    if (!file || !write_all(file.get(), *piece(index))) throw_errno("cannot write " + path);
  }
  return true;
}

}  // namespace

void offer_function(const std::string& folder, rendezvous::Store& store) {
  const auto bytes = read_file(folder + "/function", SIZE_MAX - 1);
  if (!bytes) throw_errno(sformat("cannot read {}/function", folder));
  std::string_view rest = *bytes;
  for (int index = 0;; ++index) {
    const std::string_view piece = rest.substr(0, rendezvous::kMaxValueBytes);
    store.preset("call", sformat("function.{}", index), std::string(piece));
    if (piece.empty()) return;
    rest.remove_prefix(piece.size());
  }
}

void collect_results(const rendezvous::Store& store, const std::string& folder) {
  save(store, "error", folder);
  save(store, "size", folder);
  int rank = 0;
  while (save(store, std::to_string(rank), folder)) ++rank;
}

}  // namespace hvdrun::cli
