"""Where hosts come from, as --dry-run shows it. tests/discovery has the grammar's details."""

import json

import pytest


def test_a_dry_run_prints_the_plan_and_starts_nothing(hvdrun):
    lines = hvdrun("--dry-run", "-np", 3, "-H", "a:1,b:3,c:2", "touch", "ran").stdout.splitlines()
    assert lines[0] == "3 ranks on 2 hosts from -H"
    assert [line.split() for line in lines[2:]] == [
        ["HOST", "SLOTS", "RANKS"],
        ["a", "1", "0"],
        ["b", "3", "1-2"],
        ["c", "2", "none"],
    ]
    assert not (hvdrun.folder / "ran").exists()


def test_the_plan_as_json_is_what_the_ranks_get(hvdrun):
    names = ["rank", "size", "local_rank", "local_size", "cross_rank", "cross_size"]
    ranks = json.loads(hvdrun("--dry-run", "--json", "-np", 3).stdout)["ranks"]
    echo = "echo " + " ".join(f"$HOROVOD_{name.upper()}" for name in names)
    seen = hvdrun("-np", 3, "--no-prefix", "sh", "-c", echo).stdout.splitlines()
    assert sorted(seen) == [" ".join(str(rank[name]) for name in names) for rank in ranks]


def test_a_hostfile_may_mix_dialects(hvdrun):
    text = "\ufeff# rack 1\r\ngpu[09-10] SLOTS = 1\r\nal@b:1 // new\r\n[fd00::1]:1\r\nb\r\n"
    plan = hvdrun.plan("--hostfile", hvdrun.write("hosts", text))
    assert plan == ["gpu09", "gpu10", "b", "b", "fd00::1"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "latin-1"])
def test_hosts_in_another_encoding_are_refused_with_the_way_to_convert_them(hvdrun, encoding):
    hvdrun.write("hosts", "a slots=2  # café\n".encode(encoding))
    for words, source in [
        (["--hostfile", "hosts"], "hosts:1: "),
        (["--host-discovery-script", "cat hosts"], "its output:1: "),
    ]:
        message = hvdrun.refusal("--dry-run", *words)
        assert source + "this is not UTF-8 text" in message
        assert "iconv -f ENCODING -t UTF-8" in message


def test_slots_per_host_fills_in_missing_counts(hvdrun):
    assert hvdrun.plan("-H", "a,b:1", "--slots-per-host", 2) == ["a", "a", "b"]


def test_include_and_exclude(hvdrun):
    words = ["-H", "n[1-4]:2", "--include", "n[2-3]", "--include", "n4:1", "--exclude", "n3"]
    assert hvdrun.plan(*words) == ["n2", "n2", "n4"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--hostfile hosts", "hosts:2: unknown key 'slts'\n  Did you mean slots=?"),
        ("--hostfile missing", "cannot read the hostfile missing: No such file"),
        ("--hostfile .", "Is a directory"),
        ("--hostfile /dev/zero", "over 16 MiB"),
        ("-H node[1-999999999]", "more than 65536 hosts"),
        ("-H a:1,b:2 -np 4", "cannot place 4 ranks: -H has 3 slots (a: 1, b: 2)"),
        ("-H node1:1 --include ndoe1", "Did you mean node1?"),
    ],
)
def test_bad_hosts_are_explained(hvdrun, words, message):
    hvdrun.write("hosts", "a slots=1\nb slts=1\n")
    assert message in hvdrun.refusal("--dry-run", *words.split())


@pytest.mark.parametrize(
    ("variables", "file"),
    [
        ({"OMPI_MCA_orte_default_hostfile": "f"}, "a slots=2\nb slots=1\n"),
        ({"I_MPI_HYDRA_HOST_FILE": "f"}, "a:2\nb:1\n"),
        ({"HYDRA_HOST_FILE": "f"}, "a:2\nb:1\n"),
        ({"SLURM_JOB_NODELIST": "a,b", "SLURM_TASKS_PER_NODE": "2,1"}, ""),
        ({"LSB_MCPU_HOSTS": "a 2 b 1"}, ""),
        ({"LSB_DJOB_HOSTFILE": "f"}, "a\na\nb\n"),
        ({"PBS_NODEFILE": "f"}, "a\nb\na\n"),
        ({"PE_HOSTFILE": "f"}, "a 1 q@a UNDEFINED\nb 1 q@b <NULL>\na 1 long@a 0,0:0,1\n"),
    ],
)
def test_an_allocation_gives_the_hosts_unless_a_flag_does(hvdrun, variables, file):
    hvdrun.write("f", file)
    assert hvdrun.plan(env=variables) == ["a", "a", "b"]
    assert hvdrun.plan("-H", "c:1", env=variables) == ["c"]


def test_the_users_counts_win_over_a_schedulers(hvdrun):
    shell = {"SLURM_JOB_NODELIST": "a", "SLURM_TASKS_PER_NODE": "1", "SLURM_NTASKS": "1"}
    assert hvdrun.plan("-np", 3, env=shell) == ["a"] * 3
    batch = {"LSB_MCPU_HOSTS": "a 64 b 64"}
    assert hvdrun.plan("--slots-per-host", 2, env=batch) == ["a", "a", "b", "b"]


@pytest.mark.cluster
def test_a_batch_script_needs_no_flags(cluster):
    (cluster.work / "nodes").write_text("launcher\nnode2\nnode2\n")
    result = cluster.run(["hvdrun", "hostname"], env={"PBS_NODEFILE": "nodes"}, check=True)
    hosts = [line.partition(":")[2] for line in sorted(result.stdout.splitlines())]
    assert hosts == ["launcher", "node2", "node2"]
