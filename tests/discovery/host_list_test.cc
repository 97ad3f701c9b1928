#include "discovery/hostfile/host_list.h"

#include <gmock/gmock.h>

#include <random>

#include "host_text.h"

namespace hvdrun::discovery {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using Cases = std::vector<std::pair<std::string, std::string>>;

HostList read(const std::string& bytes) { return parse_hostfile(bytes, "f"); }

void expect_hosts(const Cases& cases) {
  for (const auto& [file, hosts] : cases) EXPECT_EQ(text_of(read(file)), hosts) << file;
}

TEST(Hostfile, ReadsEveryLaunchersDialect) {
  expect_hosts({
      {"a slots=4\nb slots=2\n", "a*4 b*2"},
      {"a count=3\nb cpu=2\nc slots=0", "a*3 b*2 c*0"},
      {"a max_slots=8\nb slots=2 max-slots=8\nc cpu-max=3\nd max_count=1", "a*8 b*2 c*3 d*1"},
      {"al@a slots=1 port=2222\nb username=bo\nal@corp@c", "al@a*1:2222 bo@b al@corp@c"},
      {"a\nb\n^a\nc", "b c"},
      {"a:4 user=al binding=user:0,1\nb", "al@a*4 b"},
      {"a:4:ib0\nb:2 ifhn=b-ib", "a*4 b*2"},
      {"a slots=8 the big one\nb slots=1 type=a100", "a*8 b*1"},
      {"a 4 all.q@a UNDEFINED\nb 2 all.q@b 0,0:0,1\na 1 long.q@a <NULL>", "a*5 b*2"},
      {"a:2,b:2\nc, d slots=3", "a*2 b*2 c*3 d*3"},
  });
}

TEST(Hostfile, AllowsAnySpacingAndCase) {
  for (const char* line : {"a slots = 4", "\t a\tSLOTS=4  ", "a Slots= 4", "a slots =\"4\"",
                           "a : 4", "a: 4", "a 4", "a\u00a0slots=4\u200b", "a, slots=4"}) {
    EXPECT_EQ(text_of(read(line)), "a*4") << line;
  }
}

TEST(Hostfile, SkipsComments) {
  expect_hosts({{"# x\n\na:1 # y\n// z\nb /* slots=9\n*/\nc/**/slots=2#", "a*1 b c*2"}});
}

TEST(Hostfile, ReadsWhatWindowsSaves) {
  expect_hosts({
      {"\ufeffa:1\r\nb:2\r\n\x1a", "a*1 b*2"},
      {"a:1\rb:2\r", "a*1 b*2"},
      {"a:1 # caf\u00e9 \U0001f680\r\r\nb:2", "a*1 b*2"},
  });
}

TEST(Hostfile, AnotherEncodingIsRefusedWithTheWayToConvertIt) {
  const Cases cases = {
      {"\xff\xfex\0\n\0"s, "f:1: "},  {"\xfe\xff\0x\0\n"s, "f:1: "},
      {"x\0\n\0"s, "f:1: "},          {"\0\0\0x"s, "f:1: "},
      {"a\nb # caf\xe9\nc", "f:2: "}, {"a\nb\n# \xed\xa0\x80", "f:3: "},
      {"a\n# \xc0\xaf", "f:2: "},     {"a\n# \xe2\x82", "f:2: "},
  };
  for (const auto& [file, place] : cases) {
    const auto explains = AllOf(StartsWith(place), HasSubstr("iconv -f ENCODING -t UTF-8"));
    EXPECT_THAT(refusal([&file = file] { read(file); }), explains);
    EXPECT_THAT(refusal([&file = file] { parse_discovered_hosts(file, "f"); }), explains);
  }
}

TEST(Hostfile, InvisibleCharactersHideNoHostAndNoSetting) {
  expect_hosts({
      {"\u200ba\u3000slots=2\u202fport=22\n\ufeffb:1\u00a0", "a*2:22 b*1"},
      {"# rack 1\u2028a:1\u2029b:2\vc:3", "a*1 b*2 c*3"},
      {"a slots=2 gr\u00f6\u00dfer", "a*2"},
  });
  for (const char* line : {"a slots=2 \u2003port=22", "a slots=2 \u00adport:x", "a:4:ib0\u2003b:4",
                           "a\u00ad:4", "a slots=4\u200d"}) {
    EXPECT_THAT(refusal([&] { read(line); }), AllOf(StartsWith("f:1: "), HasSubstr("\\x"))) << line;
  }
}

TEST(Hostfile, RepeatedLinesAddUp) {
  expect_hosts({
      {"a\nb\na\nA", "a*3 b"},
      {"a slots=2\na slots=3\na", "a*6"},
      {"a port=1\na port=2\na port=1", "a*2:1 a:2"},
  });
}

TEST(Hostfile, ExpandsRangesAsSlurmDoes) {
  expect_hosts({
      {"gpu[08-10,3] slots=2", "gpu08*2 gpu09*2 gpu10*2 gpu3*2"},
      {"r[1-2]n[9-10].x", "r1n9.x r1n10.x r2n9.x r2n10.x"},
      {"al@10.0.0.[1-2]:4", "al@10.0.0.1*4 al@10.0.0.2*4"},
  });
}

TEST(Hostfile, ACountAfterIpv6NeedsBracketsOrAKey) {
  expect_hosts({
      {"fd00::1 slots=2\n[fd00::2]:4\nal@[::1]", "fd00::1*2 fd00::2*4 al@::1"},
      {"fd00::1:4\nfe80::1%eth0 slots=1\nfd00:: slots=3", "fd00::1:4 fe80::1%eth0*1 fd00::*3"},
  });
}

TEST(Hostfile, ErrorsGiveTheLineAndTheFix) {
  const Cases cases = {
      {"a slts=4", "Did you mean slots=?"},
      {"a slots=4 prot=22", "Did you mean port=?"},
      {"a gpus=4", "The keys are slots"},
      {"a slots=four", "'four' is not a slot count"},
      {"a slots=-1", "from 0 to 65536"},
      {"a slots=1 000", "unexpected '000'"},
      {"a slots=99999999999999999999", "is not a slot count"},
      {"a slots=", "is not a slot count"},
      {"a slots 4", "lacks an '='"},
      {"a slots=4 b slots=4", "given twice"},
      {"a:2 b:2", "unexpected 'b:2'"},
      {"a b", "unexpected 'b'"},
      {"a,4", "as in node1:4"},
      {"a slots=4 max_slots=2", "more than the maximum"},
      {"a:22:4", "port=2222"},
      {"a port=70000", "is not a port"},
      {"slots=4", "does not start with a host"},
      {"-oProxyCommand", "is not a host name"},
      {"a;b", "is not a host name"},
      {"~root", "is not a host name"},
      {"/etc/hosts", "is not a host name"},
      {"10.0.0.0/24", "is not an IP address"},
      {"ssh://a", "is not a slot count"},
      {"-l@a", "user name is not valid"},
      {"10.0.0.300", "is not an IP address"},
      {"fd00:::1", "is not an IPv6 address"},
      {"n[3-1]", "runs backwards"},
      {"n[1-3", "lacks a ']'"},
      {"n[a-c]", "no numbers"},
      {"bo@ok", "listed for both al and bo"},
      {"/* a", "never ends"},
  };
  for (const auto& [line, message] : cases) {
    const std::string file = "/* one\n*/ al@ok\n" + line;
    EXPECT_THAT(refusal([&] { read(file); }), AllOf(StartsWith("f:3: "), HasSubstr(message)));
  }
}

TEST(Hostfile, APasswordIsNotEchoed) {
  EXPECT_THAT(refusal([] { read("al:hunter2@a"); }),
              AllOf(HasSubstr("no password"), Not(HasSubstr("hunter2"))));
}

TEST(Hostfile, SaysOnceWhatItIgnores) {
  EXPECT_THAT(read("a:1 binding=rr\nb:1 binding=rr\nc:2222").warnings,
              ElementsAre(StartsWith("f:1: binding="), HasSubstr("port=2222")));
}

TEST(Hostfile, SizesAreLimited) {
  const Cases cases = {
      {"node[1-999999999]", "more than 65536 hosts"},
      {"a[1-300]b[1-300]", "more than 65536 hosts"},
      {"a[1-60000]\nb[1-60000]", "more than 65536 hosts"},
      {"a:65536\na:1", "more than 65536 slots"},
      {std::string(1000, 'x'), "too long for a host name"},
      {std::string(100000, 'x'), "f:1: the line is too long"},
      {"n[1][1][1][1][1][1][1][1][1]", "too many brackets"},
      {"n[" + std::string(1000, '0') + "]", "more than 65536 hosts"},
      {"# nothing\n", "lists no hosts"},
      {"\x7f"
       "ELF\0\0"s,
       "not UTF-8 text"},
  };
  for (const auto& [file, message] : cases) {
    const std::string text = refusal([&file = file] { read(file); });
    EXPECT_THAT(text, HasSubstr(message));
    EXPECT_LT(text.size(), 300);
  }
  EXPECT_THAT(refusal([] { read_hostfile("/dev/zero"); }), HasSubstr("over 16 MiB"));
}

TEST(Hostfile, RandomTextGivesSafeNamesOrAnError) {
  const char* pieces[] = {"a", "1",  "::", ":",  "[", "]",     "-", ",",  " ", "=", "@",
                          "^", "\n", "/*", "*/", "#", "slots", "%", "\"", ".", "$"};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  int accepted = 0;
  for (int round = 0; round < 20000; ++round) {
    std::string file;
    for (unsigned left = random() % 9; left > 0; --left)
      file += pieces[random() % std::size(pieces)];
    refusal([&] {
      for (const Host& host : read(file).hosts) {
        EXPECT_EQ(host.name.find_first_not_of("aslot1:%.-"), std::string::npos) << file;
        EXPECT_TRUE(!host.name.empty() && host.name[0] != '-') << file;
        ++accepted;
      }
    });
  }
  EXPECT_GT(accepted, 500);
}

TEST(HostList, CommasDivideEntriesOutsideBrackets) {
  EXPECT_EQ(text_of(parse_host_list(" a:2, g[1,3]:1,al@b port=22 ,[::1]:3,")),
            "a*2 g1*1 g3*1 al@b:22 ::1*3");
  EXPECT_THAT(refusal([] { parse_host_list("a:x"); }), StartsWith("-H: 'x'"));
}

}  // namespace
}  // namespace hvdrun::discovery
