#pragma once

#include <map>

#include "launcher/elastic/elastic_routes.h"
#include "launcher/elastic/horovod_workers/horovod_routes.h"
#include "launcher/job/rank_setup.h"

namespace hvdrun::elastic {

/// The policy for a job that keeps running while hosts and workers come and go. The Membership
/// makes the decisions. This class translates the Supervisor's events for it, and turns its actions
/// into processes and replies.
class ElasticPolicy : public launcher::Policy {
 public:
  ElasticPolicy(const launcher::JobSpec& spec, launcher::Attempt attempt, TimePoint now,
                uint32_t seed);

  launcher::Actions on(const launcher::Event& event, TimePoint now) override;
  [[nodiscard]] std::optional<TimePoint> deadline() const override;
  [[nodiscard]] bool serves(const std::string& scope) const override;
  [[nodiscard]] std::vector<std::string> hosts_by_rank() const override;
  [[nodiscard]] int process_of(int rank) const override {
    return membership_.workers().members().at(rank);
  }
  [[nodiscard]] std::optional<launcher::Outcome> failure() const override { return failure_; }

 private:
  void handle(const launcher::event::Tick&) {}
  void handle(const launcher::event::HostsListed& listed) {
    membership_.hosts_listed(listed.names);
  }
  void handle(const launcher::event::HostReady& ready);
  void handle(const launcher::event::HostFailed& failed);
  void handle(const launcher::event::HostPreempted& host) { membership_.host_preempted(host.name); }
  void handle(const launcher::event::LinksChecked& links) {
    membership_.links_checked(links.blocked);
  }
  void handle(const launcher::event::Reported& reported);
  void handle(const launcher::event::Exited& exited);
  void handle(const launcher::event::Asked& asked);
  void handle(const launcher::event::Stopping&);

  void apply(const Connect& action);
  void apply(const Release& action);
  void apply(const CheckLinks& action) {
    out_.emplace_back(launcher::action::CheckLinks{action.suspects});
  }
  void apply(const Start& action);
  void apply(const BeginRound& action);
  void apply(const Assign& action);
  void apply(const Dismiss& action);
  void apply(const Kill& action);
  void apply(const AskForChange& action);
  void apply(const EndRound& action);
  void apply(const Complete&) { routes_.complete(); }
  void apply(const Announce& action);
  void apply(const EndJob& action);

  void advance();
  void forget(int worker);

  const launcher::JobSpec& spec_;
  launcher::Attempt attempt_;
  TimePoint now_;
  launcher::Actions out_;
  Membership membership_;
  ElasticRoutes routes_{membership_, out_};
  HorovodRoutes horovod_{membership_, out_};
  std::map<std::string, launcher::JobHost> hosts_;
  std::map<int, std::string> host_of_;  ///< By worker.
  bool advance_due_ = false;
  bool stopping_ = false;
  std::optional<launcher::Outcome> failure_;
};

}  // namespace hvdrun::elastic
