#include "launcher/hosts/address_choice.h"

#include <gtest/gtest.h>

#include <set>

#include "base/format.h"

namespace hvdrun::launcher {
namespace {

using Interface = device_probe::Interface;
using WaitLimit = AddressChoice::WaitLimit;

Interface nic(const std::string& name, const std::string& address, int speed = 0) {
  const bool ipv6 = address.find(':') != std::string::npos;
  return {.name = name,
          .address = address,
          .prefix_length = ipv6 ? 64 : 16,
          .ipv6 = ipv6,
          .up = true,
          .loopback = name == "lo",
          .speed_mbps = speed};
}

std::vector<AddressChoice::Host> typical_hosts(int count) {
  std::vector<AddressChoice::Host> hosts;
  for (int i = 1; i <= count; ++i) {
    const std::string end = sformat("{}.{}", i / 256, i % 256);
    hosts.push_back({sformat("n{}", i),
                     {nic("lo", "127.0.0.1"), nic("docker0", "172.17.0.1", 200000),
                      nic("eth0", sformat("fd00::{}", i), 1000), nic("eth0", "10.1." + end, 1000),
                      nic("ib0", "10.2." + end, 100000)}});
  }
  return hosts;
}

std::string addresses(const std::optional<std::vector<Interface>>& interfaces) {
  if (!interfaces) return "none";
  std::string text;
  for (const Interface& each : *interfaces) text += (text.empty() ? "" : " ") + each.address;
  return text;
}

std::string candidates(const std::vector<std::string>& filter, int hosts = 2) {
  return addresses(AddressChoice(typical_hosts(hosts), InterfaceFilter(filter)).candidates(0));
}

void answer(AddressChoice& choice, int host, int candidate, const std::string& error = "") {
  for (const int caller : choice.callers(host)) choice.record(caller, host, candidate, error);
}

TEST(AddressChoice, TheFastestNetworkComesFirstAndBridgesLast) {
  EXPECT_EQ(candidates({}), "10.2.0.1 10.1.0.1 fd00::1 172.17.0.1");
}

TEST(AddressChoice, TheUsersOrderAndExclusionsWin) {
  EXPECT_EQ(candidates({"10.1.0.0/16", "ib*"}), "10.1.0.1 10.2.0.1");
  EXPECT_EQ(candidates({"^ib0", "^172.16.0.0/12"}), "10.1.0.1 fd00::1");
  EXPECT_EQ(candidates({"eth0", "^10.0.0.0/8"}), "fd00::1");
  EXPECT_EQ(candidates({"fd00::/8", "10.2.0.1"}, 1), "fd00::1 10.2.0.1");
}

TEST(AddressChoice, MalformedSubnetsAreRefused) {
  for (const char* entry : {"10.0.0.0/33", "10.0/8", "10.0.0.0/", "10.0.0.0/-1", "eth0/8", "^"}) {
    EXPECT_THROW(InterfaceFilter({entry}), InputError) << entry;
  }
}

TEST(AddressChoice, ALoneHostUsesLoopback) {
  const AddressChoice choice(typical_hosts(1), InterfaceFilter({}));
  EXPECT_EQ(addresses(choice.choice(WaitLimit::kWait)), "127.0.0.1");
}

TEST(AddressChoice, ASilentBetterAddressIsWaitedForOnlyForAWhile) {
  AddressChoice choice(typical_hosts(2), InterfaceFilter({}));
  for (const int host : {0, 1}) answer(choice, host, 1);
  EXPECT_EQ(addresses(choice.choice(WaitLimit::kWait)), "none");
  EXPECT_EQ(addresses(choice.choice(WaitLimit::kSettle)), "10.1.0.1 10.1.0.2");
  for (const int host : {0, 1}) answer(choice, host, 0);
  EXPECT_EQ(addresses(choice.choice(WaitLimit::kWait)), "10.2.0.1 10.2.0.2");
}

TEST(AddressChoice, AllHostsUseOneFamily) {
  AddressChoice choice(typical_hosts(2), InterfaceFilter({"eth0"}));
  answer(choice, 0, 0);
  answer(choice, 1, 0, "Network is unreachable");
  for (const int host : {0, 1}) answer(choice, host, 1);
  EXPECT_EQ(addresses(choice.choice(WaitLimit::kWait)), "fd00::1 fd00::2");
}

TEST(AddressChoice, OnlyTheBlockedPairIsNamed) {
  AddressChoice choice(typical_hosts(3), InterfaceFilter({}));
  for (const int host : {0, 1}) answer(choice, host, 1);
  choice.record(1, 2, 1, "");
  EXPECT_EQ(addresses(choice.choice(WaitLimit::kSettle)), "none");
  EXPECT_EQ(choice.describe_blocked({70, 71, 72}),
            std::vector<std::string>{"n1 cannot reach n3 at 10.1.0.3 (eth0), port 72: No answer"});
}

TEST(AddressChoice, OnABigJobEachHostMakesAndTakesABoundedNumberOfCalls) {
  constexpr int kHosts = 500;
  const AddressChoice choice(typical_hosts(kHosts), InterfaceFilter({}));
  std::vector<int> calls(kHosts);
  for (int host = 0; host < kHosts; ++host) {
    const std::vector<int> callers = choice.callers(host);
    std::set<int> others(callers.begin(), callers.end());
    others.erase(host);
    ASSERT_EQ(others.size(), AddressChoice::kMaxCallers);
    for (const int caller : callers) ++calls[caller];
  }
  EXPECT_EQ(calls, std::vector<int>(kHosts, AddressChoice::kMaxCallers));
}

}  // namespace
}  // namespace hvdrun::launcher
