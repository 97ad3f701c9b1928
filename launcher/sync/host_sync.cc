#include "launcher/sync/host_sync.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/format.h"
#include "launcher/protocol/token.h"

namespace hvdrun::launcher {

HostSync::HostSync(JobCode& code, const std::string& host, bool is_local, Send send_frame)
    : code_(code), send_(std::move(send_frame)) {
  sync::Offer offer = code_.offer_;
  // Running ranks and existing copies still have the original code, which a new host must match.
  // Without either, all hosts of the next attempt read the shared folder as it is then.
  const bool must_match =
      code_.has_run_in_copy_ || (code_.has_run_in_folder_ && code_.spec_.elastic);
  if (code_.copies_to_all_) {
    offer.proof.clear();
  } else if (const std::string edited = must_match ? code_.edited_code() : ""; !edited.empty()) {
    code_.announce_(
        sformat("{} has been edited, so {} gets a copy of the job's own version", edited, host));
  } else if (is_local) {
    offer.proof = offer.folder;
  } else {
    // Only a new marker file proves that the folder is shared: equal contents may be a second
    // checkout. If the marker cannot be created, the host gets a copy.
    const std::string path =
        sync::joined(offer.folder, std::string(sync::kMarkerPrefix) + protocol::make_token());
    if (Fd(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600))) {
      offer.proof = marker_ = path;
    }
  }
  send(offer);
}

HostSync::~HostSync() {
  remove_marker();
  if (bytes_to_come_) code_.progress_.end(*bytes_to_come_);
  if (stage_ == Stage::kUsed) code_.outputs_->lost(placed_.copy_id);
  if (stage_ == Stage::kFetching) {
    code_.outputs_->returned(placed_.copy_id, "its agent ended before it had sent everything");
  }
}

void HostSync::remove_marker() {
  if (!marker_.empty()) ::unlink(std::exchange(marker_, "").c_str());
}

void HostSync::receive(const protocol::SyncFrame& frame) {
  remove_marker();
  auto message = wire::decode<sync::FromHost>(frame.bytes);
  std::visit([this](auto& held) { handle(held); }, message);
}

void HostSync::require(Stage stage) const {
  if (stage_ != stage) throw wire::Malformed();
}

void HostSync::handle(const sync::NeedManifest&) {
  require(Stage::kPlacing);
  send(sync::Manifest{code_.snapshot_->manifest()});
}

void HostSync::handle(sync::Wanted& message) {
  require(Stage::kPlacing);
  if (bytes_to_come_) throw wire::Malformed();
  uint64_t bytes = 0;
  for (const uint32_t place : message.files) {
    if (place >= code_.snapshot_->entries().size()) throw wire::Malformed();
    const sync::Spool::Range range = code_.snapshot_->range_of(place);
    bytes += range.size;
    if (!unsent_.empty() && unsent_.back().offset + unsent_.back().size == range.offset) {
      unsent_.back().size += range.size;
    } else if (range.size > 0) {
      unsent_.push_back(range);
    }
  }
  bytes_to_come_ = bytes;
  code_.progress_.begin(bytes);
  send_blocks();
}

void HostSync::send_blocks() {
  while (!unsent_.empty() && std::ssize(untaken_) < sync::kWindow) {
    std::vector<sync::Spool::Range> ranges;
    uint64_t size = 0;
    while (!unsent_.empty() && size < sync::kBlockBytes) {
      sync::Spool::Range& next = unsent_.front();
      const uint64_t part = std::min<uint64_t>(next.size, sync::kBlockBytes - size);
      ranges.push_back({next.offset, part});
      size += part;
      next = {next.offset + part, next.size - part};
      if (next.size == 0) unsent_.pop_front();
    }
    untaken_.push_back(size);
    send(sync::Block{code_.snapshot_->spool().compressed(ranges)});
  }
}

void HostSync::handle(const sync::Taken&) {
  if (untaken_.empty() || !bytes_to_come_) throw wire::Malformed();
  *bytes_to_come_ -= untaken_.front();
  code_.progress_.advance(untaken_.front());
  untaken_.pop_front();
  send_blocks();
}

void HostSync::handle(sync::Placed& message) {
  require(Stage::kPlacing);
  if (bytes_to_come_) code_.progress_.end(*std::exchange(bytes_to_come_, std::nullopt));
  placed_ = std::move(message);
  stage_ = Stage::kPlaced;
}

void HostSync::note_spawn(const std::string& host) {
  if (stage_ != Stage::kPlaced) return;
  (placed_.copy.empty() ? code_.has_run_in_folder_ : code_.has_run_in_copy_) = true;
  if (placed_.copy.empty()) return;
  code_.outputs_->used(placed_, host);
  stage_ = Stage::kUsed;
}

void HostSync::handle(const sync::Written& message) {
  require(Stage::kUsed);
  const sync::Fetch fetch = code_.outputs_->written(placed_.copy_id, message);
  stage_ = fetch.paths.empty() ? Stage::kDone : Stage::kFetching;
  send(fetch);
}

void HostSync::handle(const sync::Piece& message) {
  require(Stage::kFetching);
  send(sync::Taken{code_.outputs_->take(placed_.copy_id, message)});
}

void HostSync::handle(const sync::Returned& message) {
  if (stage_ != Stage::kFetching) return;
  stage_ = Stage::kDone;
  code_.outputs_->returned(placed_.copy_id, message.error);
}

}  // namespace hvdrun::launcher
