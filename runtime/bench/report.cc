#include "runtime/bench/report.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/format.h"
#include "runtime/bench/outliers.h"

namespace hvdrun::bench {
namespace {

using Json = nlohmann::ordered_json;

std::string size_text(int64_t bytes) {
  if (bytes >= 1 << 20) return sformat("{} MiB", bytes >> 20);
  return bytes >= 1 << 10 ? sformat("{} KiB", bytes >> 10) : sformat("{} B", bytes);
}

std::string row_text(const AllreduceFigures& allreduce) {
  return sformat("{:>7}  {:>10}  {:>10}", size_text(allreduce.bytes), time_text(allreduce.time),
                 rate_text(static_cast<double>(allreduce.bytes) / allreduce.time));
}

std::string host_table(const Figures& figures) {
  size_t width = 4;
  for (const HostFigures& host : figures.hosts) width = std::max(width, host.name.size());
  std::string text = sformat("{:<{}}  MEMORY COPY{}\n", "HOST", width,
                             figures.links.empty() ? "" : "  ROUND TRIP  TCP STREAM");
  for (int host = 0; host < std::ssize(figures.hosts); ++host) {
    const auto& [name, copy_rate] = figures.hosts[host];
    text += sformat("{:<{}}  {:>11}", name, width, rate_text(copy_rate));
    if (const std::vector<LinkFigures> own = links_of(host, figures); !own.empty()) {
      const LinkFigures link = typical(own);
      text += sformat("  {:>10}  {:>10}", time_text(link.round_trip), rate_text(link.rate));
    }
    text += '\n';
  }
  return text;
}

std::string gpu_table(const GpuFigures& gpu) {
  if (!gpu.error.empty()) return "";
  std::string text =
      sformat("Allreduce of float32 on GPUs: {}\n   SIZE        TIME        RATE    BUS RATE\n",
              gpu.ranks == 1 ? "1 rank" : sformat("{} ranks, through {}", gpu.ranks, gpu.route));
  for (const AllreduceFigures& allreduce : gpu.allreduces) {
    text += sformat("{}  {:>10}\n", row_text(allreduce), rate_text(bus_rate(allreduce, gpu.ranks)));
  }
  for (const std::string& host : gpu.hosts_left_out) {
    text += sformat("{} took no part: it has no NVIDIA or AMD GPU.\n", host);
  }
  if (gpu.route == kHostMemoryRoute) {
    text +=
        "If hvdrun has warned of a missing library, training may take a faster route than this:\n"
        "frameworks bring libraries of their own, and none is loaded here. To measure with those,\n"
        "set HVDRUN_NCCL_LIBRARY and HVDRUN_NVRTC_LIBRARY to the files in site-packages/nvidia,\n"
        "or for AMD set HVDRUN_RCCL_LIBRARY and HVDRUN_HIP_LIBRARY.\n";
  }
  return text + '\n';
}

Json gpu_json(const GpuFigures& gpu) {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  Json allreduces = Json::array();
  for (const AllreduceFigures& allreduce : gpu.allreduces) {
    allreduces.push_back({{"bytes", allreduce.bytes},
                          {"seconds", allreduce.time},
                          {"bus_bytes_per_second", bus_rate(allreduce, gpu.ranks)}});
  }
  return {{"ranks", gpu.ranks},
          {"route", or_null(gpu.route)},
          {"allreduce", allreduces},
          {"hosts_left_out", gpu.hosts_left_out},
          {"error", or_null(gpu.error)}};
}

}  // namespace

std::string report_text(const Figures& figures) {
  const size_t hosts = figures.hosts.size();
  std::string text =
      sformat("Allreduce of float32 on the CPU: {} rank{} on {}\n", figures.ranks,
              figures.ranks == 1 ? "" : "s",
              hosts == 1 ? "one host" : sformat("{} hosts, through {}", hosts, figures.controller));
  text += "   SIZE        TIME        RATE\n";
  for (const AllreduceFigures& allreduce : figures.allreduces) text += row_text(allreduce) + '\n';
  text += '\n' + (figures.gpu ? gpu_table(*figures.gpu) : "") + host_table(figures);
  if (hosts == 1) return text;
  const std::vector<Finding> findings = find_slow(figures);
  text += findings.empty() ? "\nNo host or link stands out.\n" : "\n";
  for (const Finding& finding : findings) text += sformat("slow: {}\n", finding.text);
  return text;
}

std::string report_json(const Figures& figures) {
  Json all = {{"ranks", figures.ranks}, {"controller", figures.controller}};
  for (const char* list : {"allreduce", "hosts", "links", "slow"}) all[list] = Json::array();
  for (const auto& [bytes, time] : figures.allreduces) {
    all["allreduce"].push_back({{"bytes", bytes}, {"seconds", time}});
  }
  for (const auto& [name, copy_rate] : figures.hosts) {
    all["hosts"].push_back({{"name", name}, {"copy_bytes_per_second", copy_rate}});
  }
  for (const LinkFigures& link : figures.links) {
    const std::vector ends{figures.hosts[link.first].name, figures.hosts[link.second].name};
    all["links"].push_back({{"hosts", ends},
                            {"round_trip_seconds", link.round_trip},
                            {"bytes_per_second", link.rate}});
  }
  for (const Finding& finding : find_slow(figures)) {
    all["slow"].push_back({{"hosts", finding.hosts}, {"text", finding.text}});
  }
  all["gpu"] = figures.gpu ? gpu_json(*figures.gpu) : Json();
  return all.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace hvdrun::bench
