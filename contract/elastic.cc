#include "contract/elastic.h"

#include <charconv>

#include "base/format.h"
#include "base/text.h"

namespace hvdrun::contract {
namespace {

struct KeyWriter {
  std::string operator()(PlaceRoute route) const {
    return sformat("place/{}/{}", route.worker, route.last_round);
  }
  std::string operator()(NewsRoute route) const {
    return sformat("news/{}/{}", route.round, static_cast<int>(route.known));
  }
  std::string operator()(FinishRoute route) const { return sformat("finish/{}", route.worker); }
  std::string operator()(ProgressRoute route) const { return sformat("progress/{}", route.worker); }
};

int32_t number_in(std::string_view text) {
  int32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < 0) {
    throw Error("its key lacks a number");
  }
  return number;
}

RoundState state_in(std::string_view text) {
  for (const RoundState state : {RoundState::kRunning, RoundState::kChanging, RoundState::kOver}) {
    if (static_cast<int>(state) == number_in(text)) return state;
  }
  throw Error("its key names no state of a round");
}

}  // namespace

std::string key_of(const ElasticRoute& route) { return std::visit(KeyWriter(), route); }

ElasticRoute parse_route(std::string_view key) {
  auto parts = split(key, "/");
  parts.resize(3);
  if (parts[0] == "place") return PlaceRoute{number_in(parts[1]), number_in(parts[2])};
  if (parts[0] == "news") return NewsRoute{number_in(parts[1]), state_in(parts[2])};
  if (parts[0] == "finish") return FinishRoute{number_in(parts[1])};
  if (parts[0] == "progress") return ProgressRoute{number_in(parts[1])};
  throw Error("there is no such route");
}

}  // namespace hvdrun::contract
