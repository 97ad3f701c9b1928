#include "launcher/stall/stall_watch.h"

namespace hvdrun::launcher {

struct StallWatch::State {};

StallWatch::StallWatch(EventLoop&, const JobSpec&, Inspector&, Job) {}
StallWatch::~StallWatch() = default;
void StallWatch::stop() {}
void StallWatch::resumed() {}
std::vector<int> StallWatch::stragglers(const Inspection&) const { return {}; }

}  // namespace hvdrun::launcher
