#include "cli/render/json_output.h"

#include <nlohmann/json.hpp>

#include "cli/render/rank_text.h"
#include "cli/render/record_text.h"

namespace hvdrun::cli {
namespace {

using Json = nlohmann::ordered_json;

/// Names and messages come from other hosts, and need not be UTF-8.
std::string text_of(const Json& document, int indent = 2) {
  return document.dump(indent, ' ', false, Json::error_handler_t::replace) + '\n';
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

void add_devices(const device_probe::HostReport& report, Json& entry) {
  entry["cores"] = report.usable_cores;
  entry["devices"] = Json::array();
  for (const device_probe::Accelerator& gpu : report.accelerators) {
    entry["devices"].push_back({{"vendor", vendor_name(gpu.vendor)},
                                {"name", gpu.name},
                                {"memory_bytes", gpu.memory_bytes},
                                {"uuid", or_null(gpu.uuid)},
                                {"pci_address", or_null(gpu.pci_address)},
                                {"architecture", or_null(gpu.architecture)},
                                {"integrated", gpu.integrated}});
  }
  entry["drivers"] = Json::object();
  for (const device_probe::Driver& driver : report.drivers) {
    entry["drivers"][std::string(vendor_name(driver.vendor))] = driver.version;
  }
  entry["notes"] = report.notes;
}

Json route_json(const GpuRoute& route) {
  return {
      {"way", route.way}, {"version", or_null(route.version)}, {"reason", or_null(route.reason)}};
}

Json host_json(const launcher::HostSurvey& host, const Findings& findings) {
  Json entry = {{"name", host.name}, {"reached", host.failure.empty()}};
  if (!host.failure.empty()) {
    entry["error"] = host.failure;
    entry["hint"] = or_null(host.hint);
    return entry;
  }
  entry["same_as"] = or_null(host.same_as);
  entry["transport"] = host.transport;
  entry["connect_seconds"] = to_seconds(host.connect_time);
  entry["hostname"] = host.report.hostname;
  entry["program"] = or_null(host.report.program_path);
  add_devices(host.report.devices, entry);
  entry["address"] = or_null(host.address);
  entry["interface"] = or_null(host.interface);
  entry["addresses"] = Json::array();
  for (const device_probe::Interface& interface : host.report.interfaces) {
    entry["addresses"].push_back({{"interface", interface.name},
                                  {"address", interface.address},
                                  {"prefix_length", interface.prefix_length},
                                  {"up", interface.up}});
  }
  entry["back_ends"] = Json::object();
  for (const device_probe::Library& back_end : back_ends(host.report)) {
    entry["back_ends"][back_end.name] = {
        {"usable", back_end.loaded}, {"detail", back_end.detail}, {"file", or_null(back_end.file)}};
  }
  const auto route = findings.host_gpu_routes.find(host.same_as.empty() ? host.name : host.same_as);
  entry["gpu_route"] = route != findings.host_gpu_routes.end() ? route_json(route->second) : Json();
  entry["versions"] = host.report.versions;
  entry["nccl_interface_file"] = or_null(host.report.nccl_interface_file);
  return entry;
}

const char* stage_of(const launcher::RankRow& row) {
  using enum launcher::RankRow::Stage;
  if (row.stage == kCalledInit) {
    return row.status && row.status->initialized ? "initialized" : "called_init";
  }
  return row.stage == kBeforeInit ? "before_init" : "exited";
}

Json frame_json(const protocol::Frame& frame) {
  return {{"file", frame.file},
          {"line", frame.line},
          {"function", frame.function},
          {"in_library", frame.in_library}};
}

Json frames_json(const std::vector<protocol::Frame>& frames) {
  Json list = Json::array();
  for (const protocol::Frame& frame : frames) list.push_back(frame_json(frame));
  return list;
}

void add_snapshot(const protocol::RankSnapshot& snapshot, Json& entry) {
  entry["pid"] = snapshot.pid;
  entry["command"] = snapshot.command;
  entry["state"] = std::string(1, snapshot.state);
  entry["cpu_seconds"] = snapshot.cpu_seconds;
  entry["memory_bytes"] = snapshot.resident_bytes;
  entry["seconds_since_output"] =
      snapshot.seconds_since_output ? Json(*snapshot.seconds_since_output) : Json();
  entry["responsive"] = snapshot.responsive ? Json(*snapshot.responsive) : Json();
  const protocol::Frame* place = place_of(snapshot);
  entry["place"] = place ? frame_json(*place) : Json();
  entry["groups"] = Json::array();
  for (const protocol::GroupProgress& group : snapshot.groups) {
    entry["groups"].push_back(
        {{"name", group.name}, {"started", group.started}, {"finished", group.finished}});
  }
}

void add_stacks(const protocol::RankSnapshot& snapshot, Json& entry) {
  entry["threads"] = Json::array();
  for (const protocol::ThreadStack& thread : snapshot.threads) {
    entry["threads"].push_back({{"name", thread.name}, {"frames", frames_json(thread.frames)}});
  }
  entry["why_no_stack"] = or_null(snapshot.why_no_stack);
  entry["children"] = Json::array();
  for (const protocol::ChildSnapshot& child : snapshot.children) {
    entry["children"].push_back({{"pid", child.pid},
                                 {"command", child.command},
                                 {"state", std::string(1, child.state)},
                                 {"frames", frames_json(child.frames)}});
  }
}

}  // namespace

std::string plan_json(const std::vector<discovery::HostSlots>& hosts,
                      const discovery::RankPlan& plan) {
  Json document = {{"hosts", Json::array()}, {"ranks", Json::array()}};
  for (const discovery::HostSlots& host : hosts) {
    document["hosts"].push_back({{"name", host.name}, {"slots", host.slots}});
  }
  for (const discovery::Placement& place : plan) {
    document["ranks"].push_back({{"rank", place.rank},
                                 {"host", hosts[place.host].name},
                                 {"size", place.size},
                                 {"local_rank", place.local_rank},
                                 {"local_size", place.local_size},
                                 {"cross_rank", place.cross_rank},
                                 {"cross_size", place.cross_size}});
  }
  return text_of(document);
}

std::string check_json(const launcher::Survey& survey, const Findings& findings) {
  Json document = {{"ready", findings.status == 0},
                   {"errors", findings.errors},
                   {"warnings", findings.warnings},
                   {"differences", Json::array()},
                   {"gpu_route", findings.gpu_route ? route_json(*findings.gpu_route) : Json()},
                   {"hosts", Json::array()}};
  for (const Difference& difference : findings.differences) {
    Json groups = Json::array();
    for (const Difference::Group& group : difference.groups) {
      groups.push_back({{"value", group.value}, {"hosts", group.hosts}, {"odd", group.odd}});
    }
    document["differences"].push_back({{"trait", difference.trait}, {"groups", groups}});
  }
  for (const launcher::HostSurvey& host : survey.hosts)
    document["hosts"].push_back(host_json(host, findings));
  return text_of(document);
}

std::string status_json(const std::vector<launcher::JobStatus>& jobs,
                        const StatusOptions& options) {
  Json document = {{"jobs", Json::array()}};
  for (const launcher::JobStatus& job : jobs) {
    Json ranks = Json::array();
    for (const launcher::RankRow& row : job.ranks) {
      const auto& status = row.status;
      Json entry = {{"rank", ranks.size()},
                    {"host", row.host},
                    {"stage", stage_of(row)},
                    {"answered", status.has_value()},
                    {"straggler", false}};
      if (status && status->initialized) {
        entry["device"] = status->device;
        entry["operations"] = status->operations;
        entry["waited_seconds"] = status->waited_seconds;
      }
      if (status) {
        entry["waiting_in"] = or_null(status->waiting_in);
        entry["waiting_seconds"] = status->waiting_seconds;
      }
      if (row.snapshot) add_snapshot(*row.snapshot, entry);
      if (row.snapshot && options.stacks) add_stacks(*row.snapshot, entry);
      if (row.busy_cores) entry["cpu_percent"] = 100 * *row.busy_cores;
      ranks.push_back(std::move(entry));
    }
    for (const int rank : launcher::stragglers_of(job)) ranks[rank]["straggler"] = true;
    document["jobs"].push_back({{"id", job.label.id},
                                {"name", or_null(job.label.name)},
                                {"pid", job.pid},
                                {"program", job.program},
                                {"running_seconds", job.running_seconds},
                                {"ranks", ranks}});
  }
  return text_of(document, options.watch ? -1 : 2);
}

std::string records_json(const std::vector<record::FoundJob>& jobs) {
  const auto time = [](std::optional<double> when) { return when ? Json(*when) : Json(); };
  Json document = {{"jobs", Json::array()}};
  for (const record::FoundJob& job : jobs) {
    const record::JobRecord& record = job.record;
    document["jobs"].push_back({{"id", record.id},
                                {"name", or_null(record.name)},
                                {"state", state_word(job)},
                                {"status", record.ended ? Json(record.status) : Json()},
                                {"failure", or_null(record.failure)},
                                {"command", record.command},
                                {"directory", record.directory},
                                {"hosts", record.hosts},
                                {"size", record.ranks},
                                {"restarts", record.restarts},
                                {"detached", record.detached},
                                {"launcher_host", record.launcher.host},
                                {"pid", record.launcher.pid},
                                {"launched", record.launched},
                                {"started", time(record.started)},
                                {"ended", time(record.ended)},
                                {"folder", job.folder.path()}});
  }
  return text_of(document);
}

}  // namespace hvdrun::cli
