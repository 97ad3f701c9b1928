#include "cli/options/torchrun_values.h"

#include "base/error.h"
#include "base/format.h"
#include "base/text.h"
#include "base/typed_text.h"

namespace hvdrun::cli {
namespace {

std::optional<Endpoint> read_endpoint(const Value& value) {
  std::string_view host = trim(value.text);
  if (host.empty()) return std::nullopt;
  Endpoint read;
  // A bare IPv6 address has several colons, and no port.
  const size_t colon = host.rfind(':');
  if (colon != std::string_view::npos && (host.find(':') == colon || host[colon - 1] == ']')) {
    read.port = port_or_zero().read({host.substr(colon + 1), value.place});
    host = host.substr(0, colon);
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.empty() || host.find_first_of(" \t/[],") != std::string_view::npos) {
    throw InputError(sformat("{}: {} is not a host with an optional port, as in node1:{}",
                             value.place, in_quotes(value.text), kDefaultEndpointPort));
  }
  read.host = host;
  return read;
}

NprocPerNode read_ranks_per_host(const Value& value) {
  using enum discovery::SlotRule;
  const std::string word = lower(trim(value.text));
  if (word == "gpu") return {{.rule = kGpus}};
  if (word == "xpu") return {{.rule = kGpus}, device_probe::DeviceKind::kXpu};
  if (word == "cpu") return {{.rule = kCpus}};
  if (word == "auto") return {{.rule = kGpusOrCpus}};
  if (!parse_integer(word)) {
    throw InputError(sformat("{}: expected a number, gpu, xpu, cpu or auto, not {}", value.place,
                             in_quotes(value.text)));
  }
  return {{.count = whole_number(1, discovery::kMaxSlots).read(value)}};
}

RendezvousConfig read_rendezvous_config(const Value& value) {
  RendezvousConfig config;
  for (const std::string& entry : split_at(trim(value.text), ',')) {
    const size_t equals = entry.find('=');
    const std::string key(trim(entry.substr(0, equals)));
    const std::string text(equals == std::string::npos ? "" : trim(entry.substr(equals + 1)));
    if (key.empty() || text.empty()) {
      throw InputError(sformat("{}: expected KEY=VALUE, not {}", value.place, in_quotes(entry)));
    }
    const std::string place = sformat("{}: {}", value.place, key);
    if (key == "join_timeout" || key == "timeout") {
      config.join_timeout = seconds(1).read({text, place});
    } else if (key == "last_call_timeout") {
      config.last_call = seconds(0).read({text, place});
    } else if (key == "is_host") {
      const std::string word = lower(text);
      config.is_host =
          word == "t" || word == "y" || (word != "f" && word != "n" && truth().read({text, place}));
    } else {
      config.unused_keys.push_back(key);
    }
  }
  return config;
}

launcher::StreamChoice read_stream_choice(const Value& value) {
  const auto read_streams = [&](std::string_view text) {
    const int64_t streams = parse_integer(trim(text)).value_or(-1);
    if (streams >= 0 && streams <= 3) return static_cast<int>(streams);
    throw InputError(sformat(
        "{}: expected 0, 1 (stdout), 2 (stderr), 3 (both), or these by local rank as in 0:1,1:3, "
        "not {}",
        value.place, in_quotes(value.text)));
  };
  if (!contains(value.text, ":")) return {.for_all = read_streams(value.text)};
  launcher::StreamChoice choice;
  for (const std::string& entry : split_at(value.text, ',')) {
    const size_t colon = entry.find(':');
    const int streams = read_streams(colon == std::string::npos ? "" : entry.substr(colon + 1));
    const std::string rank = entry.substr(0, colon);
    choice.by_local_rank[whole_number(0, discovery::kMaxSlots).read({rank, value.place})] = streams;
  }
  return choice;
}

}  // namespace

Type<NodeCount> node_count() {
  return {"N", [](const Value& value) {
            const size_t colon = value.text.find(':');
            const auto read = [&](std::string_view text, int least) {
              return whole_number(least, discovery::kMaxHosts).read({text, value.place});
            };
            const int least = read(value.text.substr(0, colon), 1);
            if (colon == std::string_view::npos) return NodeCount{least, least};
            return NodeCount{least, read(value.text.substr(colon + 1), least)};
          }};
}

Type<int> node_rank() { return whole_number(0, discovery::kMaxHosts); }
Type<NprocPerNode> ranks_per_host() { return {"N", read_ranks_per_host}; }
Type<std::optional<Endpoint>> endpoint() { return {"HOST:PORT", read_endpoint}; }
Type<std::optional<Endpoint>> endpoint_host() { return {"HOST", read_endpoint}; }
Type<int> port_or_zero() { return whole_number(0, 65535, "PORT"); }

Type<RendezvousBackend> rendezvous_backend() {
  using enum RendezvousBackend;
  return one_of<RendezvousBackend>(
      "NAME", {{"static", kStatic}, {"c10d", kC10d}, {"etcd", kEtcd}, {"etcd-v2", kEtcd}});
}

Type<RendezvousConfig> rendezvous_config() { return {"LIST", read_rendezvous_config}; }
Type<launcher::StreamChoice> stream_choice() { return {"STREAMS", read_stream_choice}; }

Type<std::vector<int>> local_ranks() {
  return {"LIST", [](const Value& value) {
            return trim(value.text).empty() ? std::vector<int>()
                                            : read_index_list(value.place, value.text);
          }};
}

Type<std::vector<std::string>> phrases() {
  return {"LIST", [](const Value& value) {
            std::vector<std::string> list(1);
            for (size_t i = 0; i < value.text.size(); ++i) {
              if (value.text[i] != ',') {
                list.back() += value.text[i];
              } else if (value.text.substr(i).starts_with(",,")) {
                list.back() += value.text[i++];
              } else {
                list.emplace_back();
              }
            }
            std::erase(list, "");
            return list;
          }};
}

Type<std::vector<std::string>> handled_signals() {
  return {"LIST", [](const Value& value) {
            const std::vector<std::string> handled{"SIGTERM", "SIGINT",  "SIGHUP",
                                                   "SIGQUIT", "SIGUSR1", "SIGUSR2"};
            std::vector<std::string> names = split_copy(value.text, ", ");
            for (const std::string& name : names) read_choice(value.place, name, handled);
            return names;
          }};
}

}  // namespace hvdrun::cli
