#include "rendezvous_server/store.h"

namespace hvdrun::rendezvous {

Store::Answers Store::handle(int front, Request request) {
  const Waiter asker{front, request.id};
  const Path path{std::move(request.scope), std::move(request.key)};
  const auto answer = [&](Status status, std::string body = {}) {
    return Answer{front, {request.id, status, std::move(body)}};
  };
  const auto found = values_.find(path);
  switch (request.method) {
    case Method::kPut: {
      Answers answers = wake(path, request.value);
      values_[path] = std::move(request.value);
      answers.push_back(answer(Status::kOk));
      return answers;
    }
    case Method::kGet:
      if (found == values_.end()) return {answer(Status::kNotFound)};
      return {answer(Status::kOk, found->second)};
    case Method::kDelete:
      values_.erase(path);
      return {answer(Status::kOk)};
    case Method::kWait:
      if (found != values_.end()) return {answer(Status::kOk, found->second)};
      if (gone_.contains(request.value)) return {release(asker, gone_[request.value])};
      unpark(asker);
      awaited_.emplace(asker, Wait{path, request.value});
      by_writer_[request.value].insert(asker);
      waiters_[path].insert(asker);
      return {};
    case Method::kCancel:
      unpark(asker);
      return {};
  }
  return {answer(Status::kBadRequest, "unknown method")};
}

Store::Answers Store::end_waits(int rank, const std::string& reason) {
  const Reply gone{.status = Status::kGone, .body = reason, .gone_rank = rank};
  Answers answers;
  for (const std::string& writer : {std::string(), std::to_string(rank)}) {
    gone_.try_emplace(writer, gone);
    while (by_writer_.contains(writer)) {
      answers.push_back(release(*by_writer_[writer].begin(), gone));
    }
  }
  return answers;
}

void Store::drop_front(int front) {
  auto next = awaited_.lower_bound({front, 0});
  while (next != awaited_.end() && next->first.first == front) {
    const Waiter waiter = (next++)->first;
    unpark(waiter);
  }
}

void Store::preset(std::string scope, std::string key, std::string value) {
  values_[{std::move(scope), std::move(key)}] = std::move(value);
}

const std::string* Store::find(const std::string& scope, const std::string& key) const {
  const auto found = values_.find({scope, key});
  return found == values_.end() ? nullptr : &found->second;
}

std::vector<std::string> Store::keys(const std::string& scope) const {
  std::vector<std::string> found;
  for (auto entry = values_.lower_bound({scope, ""});
       entry != values_.end() && entry->first.first == scope; ++entry) {
    found.push_back(entry->first.second);
  }
  return found;
}

void Store::unpark(const Waiter& waiter) {
  const auto parked = awaited_.extract(waiter);
  if (!parked) return;
  const auto remove = [&](auto& view, const auto& key) {
    const auto others = view.find(key);
    others->second.erase(waiter);
    if (others->second.empty()) view.erase(others);
  };
  remove(waiters_, parked.mapped().path);
  remove(by_writer_, parked.mapped().writer);
}

Store::Answers Store::wake(const Path& path, const std::string& value) {
  Answers answers;
  while (waiters_.contains(path)) {
    answers.push_back(release(*waiters_[path].begin(), {.body = value}));
  }
  return answers;
}

Store::Answer Store::release(Waiter waiter, Reply reply) {
  unpark(waiter);
  reply.id = waiter.second;
  return {waiter.first, std::move(reply)};
}

}  // namespace hvdrun::rendezvous
