"""Past the limits of docs/security.md the refusal is clear, within a cap on memory and CPU time."""

import json
import subprocess

import pytest

from tests.support.launches import ClusterSite, by_rank, python

# Far above what any case needs, and far below what it would take without its limit.
CAPS = ("prlimit", f"--data={512 << 20}", "--cpu=20")

BOMB = ["a0: &a0 {x: 1}"]
BOMB += [f"a{n}: &a{n} {{<<: [{', '.join([f'*a{n - 1}'] * 9)}]}}" for n in range(1, 30)]


@pytest.fixture
def site(local):
    return local


def refusal(site, *words, **options):
    stderr = site.run("--dry-run", *words, prefix=CAPS, status=2, **options).stderr
    assert len(stderr) < 1000
    return stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-H", "node[1-999999999]"], "more than 65536 hosts"),
        (["-H", "n[1-99][1-99][1-99][1-99][1-99]"], "more than 65536 hosts"),
        (["-H", "node[1-60000]:60000"], "over the limit of 1048576"),
        (["-H", "a:1", "--exclude", "node[1-999999999]"], "more than 65536 hosts"),
        (["-H", "a:1", "--include", "a:0-999999999"], "not a list of GPUs"),
        (["-np", "999999999"], "1048576"),
        (["-np", "1", "--show-ranks", "0-999999999"], "--show-ranks"),
        (["--hostfile", "/dev/zero"], "over 16 MiB"),
        (["--config-file", "/dev/zero"], "over 1 MiB"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_huge_flag(site, words, message):
    assert message in refusal(site, *words)


@pytest.mark.parametrize(
    ("flag", "text", "message"),
    [
        pytest.param("--hostfile", "x" * (8 << 20), "file:1: the line is too long", id="line"),
        pytest.param("--hostfile", "a[1-60000]:0\n" * 500_000, "more than", id="repeats"),
        pytest.param("--hostfile", "^a[1-60000]\n" * 500_000, "more than", id="exclusions"),
        pytest.param("--config-file", "[" * 500_000, "file:1: n", id="nesting"),
        pytest.param("--config-file", "\n".join([*BOMB, "params: *a29"]), "too many", id="aliases"),
    ],
)
def test_a_huge_file(site, flag, text, message):
    (site.folder / "file").write_text(text)
    assert message in refusal(site, flag, "file")


def test_a_hostfile_without_end(site):
    with subprocess.Popen(["yes", "node1"], stdout=subprocess.PIPE) as endless:
        assert "over 16 MiB" in refusal(site, "--hostfile", "/dev/stdin", stdin=endless.stdout)


def test_a_schedulers_huge_count(site):
    env = {"SLURM_JOB_NODELIST": "a", "SLURM_TASKS_PER_NODE": "1(x999999999)"}
    assert "SLURM_TASKS_PER_NODE" in refusal(site, env=env)


@pytest.mark.full
def test_the_most_hosts_are_planned_under_the_same_caps(site):
    (site.folder / "file").write_text("".join(f"node{n} slots=2\n" for n in range(65536)))
    ranks = json.loads(site.run("--dry-run", "--json", "--hostfile", "file", prefix=CAPS).stdout)
    assert (len(ranks["ranks"]), ranks["ranks"][-1]["host"]) == (131072, "node65535")


def test_a_huge_request_is_refused_and_the_rendezvous_goes_on(site):
    script = r"""
import contextlib, os, socket
def answer(head, filler=b""):
    server = socket.create_connection(("127.0.0.1", os.environ["HOROVOD_GLOO_RENDEZVOUS_PORT"]))
    with contextlib.suppress(ConnectionError):
        server.sendall(head)
        while filler:
            server.sendall(filler)
    print(server.recv(12).decode())
answer(b"PUT /a/b HTTP/1.1\r\nContent-Length: 999999999999\r\n\r\n", bytes(4096))
answer(b"PUT /a/b HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", b"fff\r\n%4095d\r\n" % 0)
answer(b"PUT /a/b HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;", b"x" * 4096)
answer(b"PUT /a/b HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n", b"A: b\r\n" * 1000)
answer(b"GET /a/", b"b" * 4096)
answer(b"GET /a/b HTTP/1.1\r\n\r\n")
"""
    job = site.run("-np", 1, *python(script), prefix=CAPS)
    assert by_rank(job.stdout) == {0: [f"HTTP/1.1 {s}" for s in (413, 413, 400, 400, 400, 404)]}


def test_an_agent_without_a_descriptor_says_so_to_a_caller_and_serves_a_later_one(site):
    script = r"""
import itertools, os, resource, socket
def answer():
    server = socket.create_connection(("127.0.0.1", os.environ["HOROVOD_GLOO_RENDEZVOUS_PORT"]))
    server.sendall(b"GET /a/b HTTP/1.1\r\n\r\n")
    print(server.recv(999))
answer()
agent, kind = os.getppid(), resource.RLIMIT_NOFILE
usual = resource.prlimit(agent, kind)
free = next(n for n in itertools.count() if not os.path.lexists(f"/proc/{agent}/fd/{n}"))
resource.prlimit(agent, kind, (free, usual[1]))
answer()
resource.prlimit(agent, kind, usual)
answer()
"""
    before, without, after = by_rank(site.run("-np", 1, *python(script)).stdout)[0]
    assert "HTTP/1.1 404" in before and "HTTP/1.1 404" in after
    assert "HTTP/1.1 503" in without and "Too many open files" in without


def test_a_line_of_output_without_end_passes_under_the_caps(site):
    command = ["-np", 1, "head", "--bytes=160M", "/dev/zero"]
    site.run(*command, prefix=["prlimit", f"--data={128 << 20}"], stdout=subprocess.DEVNULL)


@pytest.mark.cluster
def test_files_of_ssh_config_that_include_each_other(make_cluster):
    site = ClusterSite(make_cluster(1))
    for name in ("config", "config.a", "config.b", "config.c"):
        (site.cluster.home / ".ssh" / name).write_text("Include config*\n")
    job = site.run("-H", "node1:1", "true", prefix=CAPS, status=255)
    assert "the Includes of ssh_config are nested too deeply" in job.stderr
