// The input is what another program has written: a rank's output or error file, a dump of its
// stacks, a table of the kernel, or mpirun's messages.

#include <arpa/inet.h>

#include <csignal>

#include "base/format.h"
#include "base/plain_text.h"
#include "base/text.h"
#include "launcher/agent/hook/signal_dump.h"
#include "launcher/agent/inspection/py_spy_output.h"
#include "launcher/agent/network/tcp_table.h"
#include "launcher/agent/processes/stderr_tail.h"
#include "launcher/job/exit_text.h"
#include "launcher/job/foreign_runtimes.h"
#include "launcher/output/screen.h"
#include "launcher/protocol/mpi_flavor.h"
#include "target.h"

using namespace hvdrun;
using namespace hvdrun::launcher;

namespace {

/// Whether the text has no control character but newlines and tabs, not even one from U+0080 on.
bool is_printable(std::string_view text) {
  unsigned char before = 0;
  for (const unsigned char c : text) {
    if ((c < ' ' && c != '\n' && c != '\t') || c == 0x7f) return false;
    if (before == 0xc2 && c >= 0x80 && c <= 0x9f) return false;
    before = c;
  }
  return true;
}

void check_text(std::string_view input) {
  const std::string plain = plain_text(input);
  HVDRUN_CHECK(is_printable(plain) && (plain == input) == is_printable(input));
  HVDRUN_CHECK(width_of(plain_text(fit_to_width(input, 20))) <= 20);
}

/// Two streams take turns with pieces of the input, which may end inside a control sequence.
void check_screen(std::string_view input) {
  constexpr size_t kPiece = 23;
  LineMerger alone({.longest_line = 100});
  Screen screen({.terminal = true, .longest_line = 100}, [] { return WindowSize{4, 20}; });
  std::string passed;
  std::string shown;
  for (size_t at = 0; at < input.size(); at += kPiece) {
    const std::string_view piece = input.substr(at, kPiece);
    alone.add(0, "", piece, passed);
    alone.tick(passed);
    for (const int source : {0, 1}) screen.add(source, "[0]:", piece, shown);
    screen.tick(shown);
  }
  alone.flush_all(passed);
  HVDRUN_CHECK(passed == input);

  // No state that a stream has left may swallow its next line.
  shown.clear();
  screen.add(0, "[0]:", "\nthe end\n", shown);
  screen.flush_all(shown);
  HVDRUN_CHECK(contains(shown, "the end"));
  shown.clear();
  HVDRUN_CHECK(!screen.tick(shown) && shown.empty());
}

void check_failure_report(const std::string& input) {
  agent::StderrTail whole;
  whole.append(input);
  agent::StderrTail halves;
  halves.append(input.substr(0, input.size() / 2));
  halves.append(input.substr(input.size() / 2));
  HVDRUN_CHECK(whole.text() == halves.text());

  protocol::Exit exit;
  exit.signal = SIGABRT;
  exit.stderr_tail = exit.recorded_error = input;
  const std::string excerpt = error_excerpt(exit);
  HVDRUN_CHECK(is_printable(excerpt) && split(excerpt, "\n").size() <= 44);

  HVDRUN_CHECK(place_in_traceback(input).empty() || contains(input, "\", line "));
  const std::string last = "\nTraceback (most recent call last):\n  File \"/a.py\", line 9, in f";
  HVDRUN_CHECK(place_in_traceback(input + last) == "/a.py:9 in f");
}

void check_stacks(std::string_view input) {
  const auto dumped = agent::parse_faulthandler_dump(input, 0xabc);
  HVDRUN_CHECK(dumped.empty() || (dumped[0].name == "MainThread" && !dumped[0].frames.empty()));
  // A second dump in the same file adds nothing.
  const std::string twice = std::string(input) + "\nend\n" + std::string(input);
  HVDRUN_CHECK(wire::encode(agent::parse_faulthandler_dump(twice, 0xabc)) == wire::encode(dumped));

  const auto spied = agent::parse_py_spy_dump(input, 7);
  HVDRUN_CHECK(spied.empty() || spied[0].name == "MainThread");
  const std::string reason = agent::explain_py_spy_failure(input, "1");
  HVDRUN_CHECK(!reason.empty() && !contains(reason, "\n") && !contains(reason, "\x1b"));
}

void check_kernel_tables(std::string_view input) {
  for (const agent::TcpSocket& socket : agent::parse_tcp_table(input)) {
    const std::string address = socket.remote.address();
    in6_addr bytes{};
    const int family = contains(address, ":") ? AF_INET6 : AF_INET;
    HVDRUN_CHECK(::inet_pton(family, address.c_str(), &bytes) == 1);
    HVDRUN_CHECK(socket.remote.port() == 0 ||
                 contains(lower(socket.remote.text),
                          sformat("{:x}", static_cast<unsigned>(socket.remote.port()))));
  }
  for (const auto& [name, value] : protocol::parse_environment(input)) {
    HVDRUN_CHECK(!name.empty() && !contains(name, "="));
    HVDRUN_CHECK(contains(input, join({name, value}, "=")));
  }
}

void check_mpirun_output(std::string_view input) {
  constexpr std::string_view kWarning = "plm:rsh: Warning: setpgid(";
  std::string kept(input);
  mpi::drop_harmless_warning(kept);
  HVDRUN_CHECK(!contains(kept, kWarning) && (kept == input || contains(input, kWarning)));
}

}  // namespace

void fuzz(std::string_view input) {
  check_text(input);
  check_screen(input);
  check_failure_report(std::string(input));
  check_stacks(input);
  check_kernel_tables(input);
  check_mpirun_output(input);
}
