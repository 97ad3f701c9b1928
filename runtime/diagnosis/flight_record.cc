#include "runtime/diagnosis/flight_record.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/format.h"
#include "runtime/ops/request.h"

namespace hvdrun::runtime {

std::string OperationNote::text() const {
  if (kind == HVDRUN_JOIN) return "join";
  std::string details;
  if (tensors > 0) details = sformat("{} {}", name_of(first.dtype), shape_text(first.shape));
  if (tensors > 1) details += sformat(" and {} more", tensors - 1);
  if (!label.empty())
    return sformat("{}{}, {}", label, details.empty() ? "" : " (" + details + ")", name);
  if (kind == HVDRUN_SEND) details += sformat(" to rank {}", peer);
  if (kind == HVDRUN_RECV || kind == HVDRUN_BROADCAST) details += sformat(" from rank {}", peer);
  return sformat("{} '{}'{}{}", name_of(kind), name, details.empty() ? "" : " (" + details + ")",
                 process_set == 0 ? "" : sformat(" in process set {}", process_set));
}

void describe(const Request& request, OperationNote& note) {
  const Signature& signature = request.signature;
  note.number = request.number;
  note.kind = signature.kind;
  note.name = request.name;
  note.process_set = request.process_set;
  note.peer = signature.peer;
  note.tensors = signature.tensors.size();
  if (note.tensors > 0) note.first = signature.tensors[0];
  if (!request.call) return note.label.clear();
  note.label = request.call->label;
  if (!request.call->shapes.empty()) note.first.shape = request.call->shapes[0];
}

void FlightRecord::submitted(const Request& request) {
  newest_ = request.number;
  Entry& entry = entries_[newest_ % kLength];
  describe(request, entry.note);
  entry.submitted = request.submitted_at;
  entry.status = HVDRUN_PENDING;
}

void FlightRecord::completed(const Request& request, hvdrun_status status) {
  last_completed_ = request.number;
  if (holds(request.number)) entries_[request.number % kLength].status = status;
}

std::optional<OperationNote> FlightRecord::last_completed() const {
  if (!holds(last_completed_)) return std::nullopt;
  return entries_[last_completed_ % kLength].note;
}

std::string FlightRecord::text(TimePoint now) const {
  std::string lines;
  for (uint64_t number = newest_ < kLength ? 1 : newest_ - kLength + 1; number <= newest_;
       ++number) {
    const Entry& entry = entries_[number % kLength];
    const char* outcome = entry.status == HVDRUN_OK        ? "done"
                          : entry.status == HVDRUN_PENDING ? "pending"
                                                           : "failed";
    lines += sformat("{:>8}  {:10.3f} s ago  {:<7}  {}\n", number,
                     to_seconds(now - entry.submitted), outcome, entry.note.text());
  }
  return lines;
}

std::string save_flight_record(const std::string& folder, int rank, const std::string& text) {
  const std::string path = sformat("{}/hvdrun-rank{}-{}.log", folder, rank, ::getpid());
  // The folder may be open to all, so never write through a file or link that is already there.
  ::unlink(path.c_str());
  const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  return file && write_all(file.get(), text) ? path : "";
}

}  // namespace hvdrun::runtime
