#include "launcher/elastic/horovod_workers/registration.h"

#include <gmock/gmock.h>

#include <random>

#include "base/error.h"

namespace hvdrun::elastic {
namespace {

// Written by Python's pickle, with a key of 32 times 'k'.
// ({"eth0": [("10.0.0.1", 40123)]}, key)
constexpr std::string_view kOneAddress =
    "gAWVQwAAAAAAAAB9lIwEZXRoMJRdlIwIMTAuMC4wLjGUTbuchpRhc0Mga2tra2tra2tra2tra2tra2tra2tra2tr"
    "a2tra2tra2uUhpQu";
// ({"eth0": [(a, 200), (b, 200)], "ib0": [(a, 200)]}, key)
constexpr std::string_view kSeveralAddresses =
    "gASVYgAAAAAAAAB9lCiMBGV0aDCUXZQojAgxMC4wLjAuMZRLyIaUjAgxMC4wLjAuMpRLyIaUZYwDaWIwlF2UaANL"
    "yIaUYXVDIGtra2tra2tra2tra2tra2tra2tra2tra2tra2tra2trlIaULg==";
// With range(3) in place of the key, which an unpickler would look up and call.
constexpr std::string_view kWithACall =
    "gASVPwAAAAAAAAB9lIwEZXRoMJRdlIwIMTAuMC4wLjGUTbuchpRhc4wIYnVpbHRpbnOUjAVyYW5nZZSTlEsASwNL"
    "AYeUUpSGlC4=";

std::string refusal(std::string_view body) try {
  read_registration(body);
  return "";
} catch (const Error& error) {
  return error.what();
}

TEST(Registration, GivesThePortAndTheKey) {
  EXPECT_EQ(read_registration(kOneAddress).port, 40123);
  EXPECT_EQ(read_registration(kSeveralAddresses).port, 200);
  EXPECT_EQ(read_registration(kSeveralAddresses).key, std::string(32, 'k'));
}

TEST(Registration, RefusesAllButBoundedPlainData) {
  EXPECT_EQ(refusal(kWithACall), "its opcode 0x93 is not one of plain data");
  EXPECT_EQ(refusal(std::string(20000, 'A')), "it has over 16384 bytes");
  EXPECT_EQ(refusal("!!!!"), "it is not base64");
  EXPECT_EQ(refusal("SwEu"), "it is not a pair of addresses and a key");  // The number 1.
  for (size_t size = 0; size + 4 < kOneAddress.size(); ++size) {
    EXPECT_NE(refusal(kOneAddress.substr(0, size)), "") << size;
  }
}

TEST(Registration, DamageGivesAValidPortOrAnError) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same cases each time.
  int refused = 0;
  for (int i = 0; i < 20000; ++i) {
    std::string body(kSeveralAddresses);
    for (int j = 0; j < 3; ++j) body[random() % body.size()] = body[random() % body.size()];
    if (!refusal(body).empty()) {
      ++refused;
    } else {
      EXPECT_NE(read_registration(body).port, 0);
    }
  }
  EXPECT_GT(refused, 10000);
}

}  // namespace
}  // namespace hvdrun::elastic
