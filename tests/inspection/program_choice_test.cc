#include "launcher/agent/inspection/program_choice.h"

#include <gtest/gtest.h>

namespace hvdrun::agent {
namespace {

RankProcess tool(pid_t pid, pid_t parent) { return {{.pid = pid, .parent = parent}}; }

RankProcess shell(pid_t pid, pid_t parent) {
  return {{.pid = pid, .parent = parent, .is_shell = true}};
}

RankProcess python(pid_t pid, pid_t parent, Evidence evidence = Evidence::kNone) {
  return {{.pid = pid, .parent = parent, .is_python = true}, evidence};
}

RankProcess waiting(RankProcess process) {
  process.figures.wait_channel = "do_wait";
  return process;
}

RankProcess forked(RankProcess process) {
  process.figures.is_fork = true;
  return process;
}

pid_t program_of(const std::vector<RankProcess>& processes) {
  return processes[choose_program(processes)].figures.pid;
}

TEST(ProgramChoice, PythonIsFoundBelowAnyWrappers) {
  EXPECT_EQ(program_of({shell(1, 0), tool(2, 1), tool(3, 1), python(4, 3)}), 4);
  EXPECT_EQ(program_of({waiting(python(1, 0)), shell(2, 1), python(3, 2)}), 3);
}

TEST(ProgramChoice, AnotherProgramIsFoundBelowThoseThatWaitForIt) {
  EXPECT_EQ(program_of({shell(1, 0), waiting(tool(2, 1)), tool(3, 2), tool(4, 3)}), 3);
  EXPECT_EQ(program_of({shell(1, 0)}), 1);
}

TEST(ProgramChoice, AScriptIsNoWrapperOfItsHelpers) {
  EXPECT_EQ(program_of({python(1, 0), python(2, 1)}), 1);
  EXPECT_EQ(program_of({waiting(python(1, 0)), forked(python(2, 1))}), 1);
  EXPECT_EQ(program_of({waiting(python(1, 0)), tool(2, 1)}), 1);
}

TEST(ProgramChoice, TheOutermostProcessWithTheBestEvidenceWins) {
  constexpr auto kFramework = Evidence::kHasFramework;
  constexpr auto kDistributed = Evidence::kDistributed;
  EXPECT_EQ(program_of({waiting(python(1, 0, kFramework)), python(2, 1, kFramework)}), 1);
  EXPECT_EQ(program_of({python(1, 0, kFramework), python(2, 1), python(3, 1, kDistributed)}), 3);
  EXPECT_EQ(program_of({waiting(python(1, 0, kDistributed)), python(2, 1, kDistributed)}), 1);
}

}  // namespace
}  // namespace hvdrun::agent
