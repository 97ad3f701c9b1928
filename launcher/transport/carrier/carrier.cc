#include "launcher/transport/carrier/carrier.h"

#include "base/text.h"
#include "launcher/transport/carrier/child.h"

namespace hvdrun::transport {
namespace {

class ProgramCarrier : public Carrier {
 public:
  ProgramCarrier(EventLoop& loop, std::string kind, const std::vector<std::string>& argv,
                 Classifier classifier, int abort_signal,
                 std::function<void(std::string_view)> on_stderr)
      : kind_(std::move(kind)),
        classifier_(std::move(classifier)),
        abort_signal_(abort_signal),
        child_(loop, argv) {
    child_.on_stderr(std::move(on_stderr));
  }

  [[nodiscard]] int fd() const override { return child_.stream(); }
  [[nodiscard]] std::string kind() const override { return kind_; }

  /// Omits the trace lines of a script that runs under `set -x`, as kubexec.sh does.
  [[nodiscard]] std::string diagnostics() override {
    auto lines = split_copy(child_.stderr_tail(), "\n");
    std::erase_if(lines, [](const std::string& line) { return line.starts_with("+ "); });
    return join(lines, "\n");
  }

  void explain_end(std::function<void(Ending)> callback) override {
    child_.on_exit([this, callback = std::move(callback)](int status) {
      callback({classifier_(status, diagnostics()), status});
    });
  }

  void abort() override { child_.terminate(abort_signal_); }

 private:
  std::string kind_;
  Classifier classifier_;
  int abort_signal_;
  Child child_;
};

}  // namespace

std::unique_ptr<Carrier> run_carrier_program(EventLoop& loop, std::string kind,
                                             const std::vector<std::string>& argv,
                                             Classifier classifier, int abort_signal,
                                             std::function<void(std::string_view)> on_stderr) {
  return std::make_unique<ProgramCarrier>(loop, std::move(kind), argv, std::move(classifier),
                                          abort_signal, std::move(on_stderr));
}

}  // namespace hvdrun::transport
