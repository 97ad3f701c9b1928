#include "launcher/transport/carrier/agent_image.h"

#include <algorithm>
#include <charconv>

#include "base/crypto.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/format.h"
#include "base/text.h"
#include "launcher/protocol/sync/digest.h"

namespace hvdrun::transport {
namespace {

// A cached agent is run only from a folder that is the user's own and no symbolic link, only if it
// is the user's own too, and only if it is unchanged since the stamp that followed its check. All
// of that is built into the shell, so the usual start forks nothing.
//
// Hosts that share a home upload at the same time. The first link wins, since replacing a program
// that another host runs would crash it over NFS. Each release of an operating system has its own
// copy, because only the upload checks that the agent runs there.
constexpr std::string_view kScript = R"sh(
say() { echo; echo "$mark$*"; };
ours() { [ -L "$1" ] && return 1; [ -O "$1" ]; };
cached() {
  ours "$dir" && ours "$file" && [ -s "$file" ] && [ -x "$file" ] && ours "$file.ok" || return 1;
  [ "$file" -nt "$file.ok" ] && return 1; return 0;
};
intact() {
  [ $(wc -c <"$part") -eq $size ] || return 1;
  command -v sha256sum >/dev/null || return 0;
  [ "$(sha256sum <"$part")" = "$sum  -" ];
};
explain() {
  case $error in
    *GLIBC_*) [ ${glibc#2.} -le 28 ] || fault=glibc;
      unfit="ours needs glibc $glibc, and this host has $(getconf GNU_LIBC_VERSION)";;
    *) unfit="ours does not run on this $(uname -m) host: ${error##*: }";;
  esac;
};
install() {
  (umask 077; mkdir -p "$dir") && ours "$dir" && chmod 700 "$dir" || return 1;
  cached || rm -f "$file" "$file.ok";
  part=$(mktemp "$dir/agent-part-XXXXXX") && chmod 700 "$part" && [ -x "$part" ] || return 1;
  receive || return 1;
  error=$("$part" --version 2>&1 </dev/null) || { explain; return 1; };
  touch "$file.ok" && { ln "$part" "$file" || mv -n "$part" "$file"; };
  find "$dir" -name "agent-*" -type f -atime +30 -mtime +30 -exec rm -f {} +;
  cached;
};
try() {
  [ -z "$unfit" ] || return; dir=$1; file=$dir/agent-$name;
  cached || { install 2>/dev/null; rm -f "$part"; cached; } || return;
  run "$file";
};
tidy() { rm -f "$part"; exit 1; };
[ -r /etc/os-release ] && while read -r line; do
  case $line in
    VERSION_ID=[0-9]*) name=$name-${line#*=};;
    VERSION_ID=?[0-9]*) line=${line#*=?}; name=$name-${line%?};;
  esac;
done </etc/os-release;
part=; unfit=; fault=host; trap tidy HUP PIPE TERM;
[ -z "$HOME" ] || try "${XDG_CACHE_HOME:-$HOME/.cache}/hvdrun";
for base in "${TMPDIR:-/tmp}" /var/tmp /dev/shm; do try "$base/hvdrun-$(id -u)"; done;
case "$(hvdrun-agent --version 2>/dev/null </dev/null)" in
  "$version") run hvdrun-agent;;
esac;
folders="~/.cache, ${TMPDIR:-/tmp}, /var/tmp and /dev/shm";
say "failed $fault ${unfit:-none of $folders can hold a program}"
)sh";

constexpr std::string_view kOverStdin = R"sh(
receive() { say send; read -r sum; head -c $size | { cat >"$part" || cat >/dev/null; }; intact; };
run() { say ready; exec "$1"; };
)sh";

// The download is not authenticated, so here the checksum is a must.
constexpr std::string_view kOverTcp = R"sh(
limited() { if command -v timeout >/dev/null; then timeout "$@"; else shift; "$@"; fi; };
receive() {
  for tool in bash sha256sum; do
    command -v $tool >/dev/null || { unfit="downloading it needs $tool there"; return 1; };
  done;
  for address in $addresses; do
    open="exec 3<>/dev/tcp/$address/$port";
    limited 2 bash -c "$open" || continue;
    bash -c "$open; echo >&3; head -c $size <&3" >"$part" || return 1;
    intact && return;
  done;
  fault=network; unfit="it cannot reach the launcher at $addresses on port $port"; return 1;
};
run() { exec "$1" dial-back "$mark" $port $key $addresses; };
)sh";

std::string assemble(const AgentImage& image, std::string_view name, std::string_view way) {
  std::string script = sformat("mark=\"{}{}\"; name={}; size={}; version={}; glibc={};", name,
                               kBootMarker, to_hex(sync::digest_of(image.bytes)),
                               image.bytes.size(), HVDRUN_VERSION, image.needed_glibc);
  for (const auto& line : split_copy(std::string(way).append(kScript), "\n")) {
    script += " " + line.substr(line.find_first_not_of(' '));
  }
  HVDRUN_CHECK(script.find_first_of("'\\!") == std::string::npos);
  return script;
}

/// A program names each version of glibc whose symbols it uses, as in "GLIBC_2.34".
std::string newest_glibc_in(std::string_view program) {
  constexpr std::string_view kPrefix = "GLIBC_2.";
  int newest = 0;
  for (size_t at = 0; (at = program.find(kPrefix, at)) != program.npos;) {
    at += kPrefix.size();
    int minor = 0;
    std::from_chars(program.data() + at, program.data() + program.size(), minor);
    newest = std::max(newest, minor);
  }
  return sformat("2.{}", newest);
}

}  // namespace

AgentImage::AgentImage(const std::string& path) {
  auto content = read_file(path);
  if (!content) throw_errno("cannot read the agent, " + path);
  bytes = std::move(*content);
  needed_glibc = newest_glibc_in(bytes);
}

const std::string& AgentImage::sha256() const {
  if (sha256_.empty()) sha256_ = to_hex(crypto::sha256(bytes));
  return sha256_;
}

std::string boot_script(const AgentImage& image) { return assemble(image, "", kOverStdin); }

std::string boot_command(const AgentImage& image) {
  return "exec /bin/sh -c '" + boot_script(image) + "'";
}

std::string stdin_check() {
  return sformat("echo; echo {0}ping; read line || {{ echo {0}deaf; exit; }}; ", kBootMarker);
}

std::string dial_back_script(const AgentImage& image, const DialBackTarget& target,
                             std::string_view name) {
  return sformat("echo; echo \"{}{}started\"; addresses=\"{}\"; port={}; key={}; sum={}; ", name,
                 kBootMarker, join(target.addresses, " "), target.port, target.fingerprint,
                 image.sha256()) +
         assemble(image, name, kOverTcp);
}

ConnectFailure boot_failure(const std::string& report) {
  const size_t fault = report.find(' ') + 1;
  const size_t end = std::min(report.find(' ', fault), report.size());
  ConnectFailure failure = make_failure(Cause::kAgentFailed, ": " + last_line(report.substr(end)));
  const std::string kind = report.substr(fault, end - fault);
  if (kind == "network") {
    failure.hint = "Let workers connect to the launcher; --port-range sets the port.";
  } else if (kind == "glibc") {
    failure.hint =
        "Install hvdrun's wheel, which needs only glibc 2.28, on the launcher. "
        "scripts/build-wheel makes it.";
  } else {
    failure.hint = "Install hvdrun " HVDRUN_VERSION " there, with hvdrun-agent on the PATH.";
  }
  return failure;
}

}  // namespace hvdrun::transport
