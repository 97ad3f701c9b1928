"""hvdrun check, --check-build, and a dry run that has to count GPUs. The GPUs are doubles."""

import json
import re

import pytest

from tests.support.cluster import HostSpec
from tests.support.doubles import library_path


@pytest.fixture
def drivers(build_dir):
    return {"LD_LIBRARY_PATH": library_path(build_dir, "nvml", "cuda_driver")}


def gpu_host(name, gpus=2, driver="550.54"):
    setting = f"SetEnv DOUBLE_NVIDIA_GPUS={gpus} DOUBLE_NVIDIA_DRIVER={driver}"
    return HostSpec(name, sshd_config=(setting,))


def cells(table):
    rows = [re.split(r"\s{2,}", line) for line in table.split("\n\n")[0].splitlines()]
    return {row[0]: dict(zip(rows[0], row, strict=False)) for row in rows[1:]}


@pytest.mark.cluster
def test_each_host_has_a_row_and_the_odd_one_is_marked(make_cluster, drivers):
    cluster = make_cluster([gpu_host("a"), gpu_host("b", driver="535.1"), gpu_host("c")])
    text = cluster.run(["hvdrun", "check", "-H", "a,b,c"], env=drivers, check=True).stdout
    rows = cells(text)
    assert [row["DRIVER"] for row in rows.values()] == ["550.54", "535.1 *", "550.54"]
    for name, row in rows.items():
        assert row["REACHED"].startswith("libssh")
        assert row["DEVICES"] == "2 x NVIDIA Double 80 GiB"
        assert row["ADDRESS"] == f"{cluster[name].address} eth0"
        assert {"Gloo", "MPI"} <= set(row["BACK ENDS"].split())
    assert re.search(r"differ in their driver:\n  \* b +535.1\n    a, c +550.54\n", text)
    assert text.endswith("Ready: 6 slots on 3 hosts.\n")
    cluster.wait_until_idle()


@pytest.mark.cluster
def test_json_reports_good_and_bad_hosts_together(make_cluster, drivers):
    cluster = make_cluster([gpu_host("a"), gpu_host("b", gpus=1), HostSpec("down", sshd=False)])
    hosts = f"a,b,down,{cluster['a'].address}"
    result = cluster.run(["hvdrun", "check", "--json", "-H", hosts], env=drivers)
    report = json.loads(result.stdout)
    a, b, down, again = report["hosts"]
    assert (result.returncode, report["ready"]) == (255, False)
    assert [len(a["devices"]), len(b["devices"])] == [2, 1]
    assert (a["drivers"], a["address"]) == ({"NVIDIA": "550.54"}, cluster["a"].address)
    assert not down["reached"] and "refused" in down["error"]
    assert again["same_as"] == "a"
    (difference,) = report["differences"]
    assert difference["trait"] == "devices"
    assert [group["odd"] for group in difference["groups"]] == [True, True]


@pytest.mark.cluster
def test_a_missing_program_is_named_with_its_host(cluster):
    cluster["node1"].write("/etc/tool", "#!/bin/sh\n", mode="755")
    result = cluster.run(["hvdrun", "check", "-H", "node1,node2", "/etc/tool"])
    assert result.returncode == 127
    assert "error: node2: cannot run the program" in result.stdout
    assert result.stdout.endswith("Not ready.\n")


@pytest.mark.cluster
def test_a_dry_run_connects_only_to_count_gpus(make_cluster, drivers):
    cluster = make_cluster([gpu_host("a", gpus=3), HostSpec("b"), HostSpec("down", sshd=False)])

    def plan(*words):
        result = cluster.run(["hvdrun", "--dry-run", "--json", *words], env=drivers, check=True)
        return "".join(rank["host"] for rank in json.loads(result.stdout)["ranks"])

    assert plan("-H", "a:1,b:2") == "abb"
    assert "Accepted" not in cluster["a"].sshd_log()
    assert plan("-H", "a,b") == "aaab"
    assert "Accepted" in cluster["a"].sshd_log()
    assert plan("-H", "a,b", "--exclude", "a:1") == "aab"
    failed = cluster.run(["hvdrun", "--dry-run", "-H", "a,down"])
    assert failed.returncode == 255
    assert "down: connection refused" in failed.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-np 3 -H localhost:2", "error: cannot place 3 ranks"),
        ("--device rocm", "error: --device rocm"),
        ("--network-interface none0", "error: --network-interface none0"),
        ("--cwd /no/such", "error: localhost: cannot enter the working folder"),
    ],
)
def test_check_fails_where_the_job_would(hvdrun, words, message):
    assert message in hvdrun("check", *words.split(), status=2).stdout
    hvdrun.refusal(*words.split(), "true")


def test_check_says_why_a_back_end_is_missing(hvdrun):
    text = hvdrun("check", env={"HVDRUN_MPI_LIBRARY": "libnone.so"}).stdout
    assert "MPI" not in cells(text)["localhost"]["BACK ENDS"]
    assert "note: localhost: no MPI: libnone.so was not found" in text


def test_check_build_has_horovodruns_form_and_tells_what_is_there(hvdrun):
    head, *blocks = hvdrun("-cb").stdout.rstrip("\n").split("\n\n")
    assert re.fullmatch(r"hvdrun v[\d.]+:", head)
    frameworks, controllers, operations = (block.splitlines() for block in blocks)
    assert {"Available Frameworks:", "    [X] PyTorch", "    [ ] MXNet"} <= set(frameworks)
    assert controllers == ["Available Controllers:", "    [X] MPI", "    [X] Gloo"]
    assert operations[0] == "Available Tensor Operations:"
    assert "[X] MPI" not in hvdrun("--check-build", env={"HVDRUN_MPI_LIBRARY": "none.so"}).stdout


def test_an_elastic_job_is_checked_and_planned_at_the_size_that_it_would_start_with(hvdrun):
    assert "Not ready" in hvdrun("check", "--min-np", 4, "-H", "localhost:2", status=2).stdout
    assert len(hvdrun.plan("--min-np", 1, "--max-np", 3, "-H", "localhost:8", "true")) == 3
    assert (
        len(hvdrun.plan("--min-np", 1, "--max-np", 3, "--show-ranks", 2, "-H", "a:2", "true")) == 2
    )


def test_what_would_stop_mpi_fails_the_check(hvdrun):
    result = hvdrun("check", "--mpi", "-x", "HVDRUN_MPIRUN=/nonexistent", status=127)
    assert "HVDRUN_MPIRUN" in result.stdout
    assert "--mpi-args" in hvdrun.refusal("check", "--mpi", "--mpi-args='")
