"""Running `hostname` through hvdrun, and reading from its output how each host was reached."""

import re
import shutil

from tests.support.cluster_files import make_key


def launch(cluster, *flags, hosts=None, **options):
    hosts = hosts or cluster.host_list()
    return cluster.run(["hvdrun", "--verbose", "-H", hosts, *flags, "hostname"], **options)


def rank_lines(result):
    """What the ranks of a job that succeeded printed, in rank order."""
    assert result.returncode == 0, result.stderr
    lines = re.findall(r"^\[(\d+)\]<stdout>:(.*)$", result.stdout, re.MULTILINE)
    assert len(lines) == len(result.stdout.splitlines()), result.stdout
    return [text for _, text in sorted(lines, key=lambda line: int(line[0]))]


def carriers(result):
    """For each host, "libssh", "ssh", "local" and so on, as --verbose tells."""
    assert result.returncode == 0, result.stderr
    return dict(re.findall(r"^hvdrun: (\S+): .*; ([^;]+) in \d+ ms$", result.stderr, re.MULTILINE))


def causes(result):
    """For each host that could not be reached, the reason given."""
    assert (result.returncode, result.stdout) == (255, ""), result.stderr
    report = result.stderr.partition("so no rank was started")[2]
    lines = re.findall(r"^  (\S.*?): (.*)$", report, re.MULTILINE)
    return {host: cause for hosts, cause in lines for host in hosts.split(", ")}


def configure(cluster, text):
    (cluster.home / ".ssh" / "config").write_text(text)


def only_hvdrun_on_path(cluster):
    """Variables for a launcher without the ssh program."""
    folder = cluster.work / "bin"
    if not folder.exists():
        folder.mkdir()
        for name in ("hvdrun", "hostname"):
            (folder / name).symlink_to(shutil.which(name, path=cluster.env["PATH"]))
    return {"PATH": folder}


def add_host_key(cluster, host, *options):
    """Gives the host a second key, made with these options of ssh-keygen, and returns it."""
    path = cluster.work / f"{host.name}.key"
    key = make_key(path, *options)
    host.stop_sshd()
    with open(host.folder / "sshd_config", "a") as config:
        config.write(f"HostKey {path}\n")
    host.start_sshd()
    return key


def cached_agents(host):
    return [path for path in host.home.glob(".cache/hvdrun/*") if path.suffix != ".ok"]
