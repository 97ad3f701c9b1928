#pragma once

#include <array>
#include <map>
#include <memory>
#include <unordered_map>

#include "runtime/diagnosis/flight_record.h"
#include "runtime/ops/request.h"

namespace hvdrun::runtime {

/// One rank's process sets, automatic names and operations in flight. Reads no clock and does no
/// I/O.
class RequestTable {
 public:
  RequestTable(int rank, Members everyone) : rank_(rank), everyone_(std::move(everyone)) {}

  /// Starts a round. `process_sets` get the ids 1, 2, ...
  void open(const std::vector<Members>& process_sets, size_t inline_bytes, TimePoint now);

  /// Validates and names a request, and stores it until remove(). Returns the message for the
  /// coordinator. Throws StatusError.
  Submit admit(const std::shared_ptr<Request>& request, TimePoint now);

  /// Null for id 0.
  [[nodiscard]] Request* find(uint64_t id) const;
  /// Removes a finished request and frees its name. If the operation changed the process sets or
  /// ended a join, also applies that effect.
  std::shared_ptr<Request> remove(const Agreed& agreed, TimePoint now);
  std::vector<std::shared_ptr<Request>> remove_all();

  /// Throws StatusError for an unknown set.
  [[nodiscard]] const std::shared_ptr<const Members>& members(int32_t process_set) const;
  [[nodiscard]] std::vector<int32_t> process_set_ids() const;

  // Queries for diagnosis. All of them cover the time since open().
  [[nodiscard]] std::vector<const Request*> pending() const;  ///< oldest first
  [[nodiscard]] const FlightRecord& record() const { return record_; }
  [[nodiscard]] uint64_t submissions() const { return tally_.submitted; }
  [[nodiscard]] uint64_t events() const { return tally_.submitted + tally_.completed; }
  [[nodiscard]] TimePoint opened_at() const { return tally_.opened_at; }
  [[nodiscard]] std::pair<hvdrun_device, int32_t> last_device() const { return tally_.device; }
  /// The total time during which operations were pending, minus the time spent in transfers.
  [[nodiscard]] Duration time_waiting(TimePoint now) const;
  void count_transfer(Duration time) { tally_.waited -= time; }

 private:
  struct Tally {
    TimePoint opened_at;
    uint64_t submitted = 0;
    uint64_t completed = 0;
    TimePoint pending_since;
    Duration waited{};
    std::pair<hvdrun_device, int32_t> device{HVDRUN_CPU, 0};
  };
  struct ProcessSet {
    std::shared_ptr<const Members> members;
    std::array<uint64_t, kOperations.size()> unnamed{};  // The next automatic name, by kind.
  };

  void count_submission(Request& request, TimePoint now);
  void add_set(int32_t id, const Members& members);
  [[nodiscard]] std::optional<std::string> small_input(const Request& request,
                                                       size_t members) const;

  int rank_;
  Members everyone_;
  size_t inline_bytes_ = 0;
  std::map<int32_t, ProcessSet> sets_;
  std::unordered_map<uint64_t, std::shared_ptr<Request>> in_flight_;
  std::map<std::pair<int32_t, std::string>, int> names_;
  uint64_t last_id_ = 0;
  Tally tally_;
  FlightRecord record_;
};

}  // namespace hvdrun::runtime
