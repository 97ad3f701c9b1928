#include "launcher/agent/sync/folder_sync.h"

#include "base/format.h"
#include "base/text.h"
#include "base/thread.h"
#include "launcher/agent/sync/returning.h"

namespace hvdrun::agent {
namespace {

/// Redirects search paths into the copy, so that no code is loaded from a stale folder that the
/// host has at the launcher's path.
void lead_into_copy(protocol::Environment& variables, const std::string& folder,
                    const std::string& copy) {
  variables[kCopyVariable] = copy;
  for (const std::string_view name : sync::kSearchPathVariables) {
    const auto search_path = variables.find(std::string(name));
    if (search_path == variables.end()) continue;
    std::vector<std::string> entries = split_at(search_path->second, ':');
    for (std::string& entry : entries) {
      if (!sync::is_within(entry, folder)) continue;
      const std::string in_copy = copy + entry.substr(folder.size());
      if (sync::exists(in_copy)) entry = in_copy;
    }
    search_path->second = join(entries, ":");
  }
}

}  // namespace

struct FolderSync::State {
  State(EventLoop& loop, std::function<void(std::string)> send) : exchange(loop, std::move(send)) {}

  JobDirectory take_offer(protocol::Environment variables) {
    const auto offer = exchange.receive<sync::Offer>();
    if (!offer.proof.empty() && sync::exists(offer.proof)) {
      exchange.send(sync::Placed{});
      return {sync::joined(offer.folder, offer.subfolder), "", std::move(variables)};
    }
    copy = sync::receive_copy(store.emplace(variables), offer, exchange);
    sync::prune(*store, copy, exchange);
    lead_into_copy(variables, offer.folder, copy.path);
    exchange.send(sync::Placed{copy.path, copy.record.id});
    return {sync::joined(copy.path, offer.subfolder), copy.path, std::move(variables)};
  }

  sync::Exchange exchange;
  std::optional<sync::Store> store;  ///< It holds the lock on the copy.
  sync::Copy copy;
};

FolderSync::FolderSync(EventLoop& loop, std::function<void(const protocol::ToLauncher&)> send,
                       protocol::Environment variables, std::function<void(JobDirectory)> placed)
    : state_(std::make_shared<State>(loop, [send = std::move(send)](std::string bytes) {
        send(protocol::SyncFrame{std::move(bytes)});
      })) {
  const auto work = [this, state = state_, variables = std::move(variables),
                     placed = std::move(placed)] {
    try {
      state->exchange.post([this, placed, place = state->take_offer(variables)] {
        has_copy_ = !place.copy.empty();
        placed(place);
      });
    } catch (const sync::Exchange::Closed&) {
      return;
    } catch (const std::exception& error) {
      state->exchange.post([why = std::string(error.what())] {
        throw Error(sformat(
            "--sync failed there: {}\n    HVDRUN_SYNC_DIR names another place for the copies.",
            why));
      });
    }
  };
  start_thread("sync", work).detach();
}

FolderSync::~FolderSync() { state_->exchange.close(); }

void FolderSync::receive(const protocol::SyncFrame& frame) {
  state_->exchange.deliver(wire::decode<sync::ToHost>(frame.bytes));
}

void FolderSync::wrap_up(EventLoop::Callback done) {
  if (!has_copy_) return done();
  done_ = std::move(done);
  const auto work = [this, state = state_] {
    try {
      sync::return_written(state->copy, state->exchange);
    } catch (const sync::Exchange::Closed&) {
      return;
    }
    state->exchange.post([this] { cancel(); });
  };
  start_thread("sync", work).detach();
}

void FolderSync::cancel() {
  has_copy_ = false;
  state_->exchange.close();
  if (done_) std::exchange(done_, nullptr)();
}

}  // namespace hvdrun::agent
