"""Without --sync, a script that is missing or differs on some host stops the launch."""

import json
import sys

import pytest

from tests.support.launches import shell

pytestmark = pytest.mark.cluster

ALL = ("-H", "node1,node2,node3")
NEW, OLD = "print('new')\n", "print('old')\n"
AWAIT = "until [ -e {0} ]; do sleep 0.02; done"


def everywhere(project, files, hosts=("launcher", "node1", "node2", "node3"), **options):
    for host in hosts:
        project.write(files, host, **options)


def test_every_kind_of_start_names_the_hosts_and_points_to_sync(project):
    everywhere(project, {"train.py": NEW, "other": ""})
    project.write({"train.py": OLD}, "node2")
    project.at("node3", "/run/project/train.py").unlink()
    fault = "train.py is missing on node3, and differs from the launcher's on node2\n  --sync sends"
    for flags in ([], ["--max-restarts", 1], ["check"]):
        job = project.run(*flags, *ALL, "python", "train.py", status=2)
        assert fault in job.stdout + job.stderr
        assert not project.lines(job)
    job = project.run("--min-np", 2, "-H", "node1,node2", "python", "train.py", status=2)
    assert "differs from the launcher's on node2" in job.stderr
    job = project.run("--no-script-check", "-H", "node1,node2", "python", "train.py")
    assert project.lines(job) == ["new", "old"]


def test_scripts_are_found_however_the_command_names_them(project):
    names = ["train.py", "pkg/run.py", "app/__main__.py", "x.sh", "x", "src/lib.py", "sub/y.py"]
    project.write(dict.fromkeys(names, "#!/bin/sh\n# new\n"), mode=0o755)
    project.write(dict.fromkeys(names, "#!/bin/sh\n# old\n"), "node1", mode=0o755)
    everywhere(project, {"wrap.sh": '#!/bin/sh\nexec "$@"\n', "uv": "#!/bin/sh\n"}, mode=0o755)
    for words, script in [
        (["train.py"], "train.py"),
        (["-m", "pkg.run"], "pkg/run.py"),
        (["python", "-u", "-X", "dev", "-Wignore", "train.py", "x.sh"], "train.py"),
        (["python", "-um", "app"], "app/__main__.py"),
        (["python", "app"], "app/__main__.py"),
        (["PYTHONPATH=src", "python", "-mlib"], "src/lib.py"),
        (["python", "-m", "torch.distributed.run", "--nnodes", "1", "train.py"], "train.py"),
        (["./uv", "run", "--no-sync", "train.py"], "train.py"),
        ([sys.executable, "/run/project/train.py"], "/run/project/train.py"),
        (["bash", "-eo", "pipefail", "x.sh"], "x.sh"),
        (["./x"], "./x"),
        (["env", "-u", "B", "A=1", "nice", "-n", "5", "python", "train.py"], "train.py"),
        (["./wrap.sh", "python", "train.py"], "train.py"),
        (shell("export A=1; exec python 'train.py' >log"), "train.py"),
        (shell("mkdir -p logs && python train.py"), "train.py"),
        (["nice", "time", "-o", "logs/time", "-v", "python", "train.py"], "train.py"),
        (["env", "-i", "./x"], "./x"),
        (["--cwd", "sub", "python", "y.py"], "y.py"),
    ]:
        job = project.run("-H", "node1", *words, status=2)
        assert job.headline() == f"{script} differs from the launcher's on node1", words


IMPORTERS = {
    "train.py": """
import os, plain as p, package.deep.leaf  # import commented
from package import (
    first as one,  # a comment with ) in it

    second,
)
from namespace.member import value
from on_path import *
try: import guarded; import \\
    continued
except ImportError: pass
def later():
    from package.relative import value
""",
    "package/relative.py": "from . import sibling\nfrom .deep.other import value\n",
    "package/deep/leaf.py": "from ..uncle import value\nimport train\n",
    "tools/run.py": '\ufeffimport beside\n"""\nfrom the important files (see\n"""\nimport plain\n',
    "tools/plain.py": "",
}
IMPORTED = ["plain.py", "guarded.py", "continued.py", "namespace/member.py", "src/on_path.py"]
IMPORTED += [f"package/{name}.py" for name in ("__init__", "first", "second", "sibling", "uncle")]
IMPORTED += ["package/deep/__init__.py", "package/deep/other.py"]
NOT_IMPORTED = ["commented.py", "one.py", "p.py", "package/one.py", "package/unused.py"]


def test_the_files_that_a_script_imports_are_compared_too(project):
    files = dict.fromkeys([*IMPORTED, *NOT_IMPORTED, "tools/beside.py"], "value = 1\n") | IMPORTERS
    everywhere(project, files, ("launcher", "node1"))
    project.write(dict.fromkeys(NOT_IMPORTED, "value = 0\n"), "node1")
    train = ["PYTHONPATH=src", "python", "train.py"]
    project.run("-H", "node1", *train)

    others = [("tools/beside.py", ["python", "tools/run.py"]), ("plain.py", ["-m", "tools.run"])]
    for name, words in [*((name, train) for name in [*IMPORTED, "package/relative.py"]), *others]:
        project.write({name: "value = 0\n"}, "node1")
        job = project.run("-H", "node1", *words, status=2)
        assert job.headline() == f"{name} differs from the launcher's on node1"
        project.write({name: files[name]}, "node1")

    project.at("node1", "/run/project/guarded.py").unlink()
    project.run("-H", "node1", *train)


def test_imports_are_found_beside_the_target_of_a_link(project):
    for host, text in (("launcher", NEW), ("node1", OLD)):
        project.write({"real/train.py": "import util\n", "real/util.py": text}, host)
        project.at(host, "/run/project/train.py").symlink_to("real/train.py")
    job = project.run("-H", "node1", "python", "train.py", status=2)
    assert job.headline() == "real/util.py differs from the launcher's on node1"


@pytest.mark.parametrize("start", [".", "sub"])
def test_with_sync_an_old_checkout_on_pythonpath_does_not_count(project, start):
    project.write({f"{start}/train.py": "import util\n", "src/util.py": NEW})
    project.write({"src/util.py": OLD}, "node1")
    words = ["--cwd", start, "python", "train.py"]
    job = project.sync(*words, hosts="node1", env={"PYTHONPATH": "/run/project/src"})
    assert project.lines(job) == ["new"]


def test_a_missing_folder_or_program_points_to_sync_too(project):
    project.write({"x": "#!/bin/sh\n"}, mode=0o755)
    assert "--sync" in project.run("-H", "node1", "./x", status=2).stderr
    project.write({"other": ""}, "node1")
    assert "--sync sends" in project.run("-H", "node1", "./x", status=127).stderr


def test_a_script_that_nobody_has_stops_the_launch(project):
    everywhere(project, {"other": ""})
    for flags in ([], ["check"], ["--sync", "--detach"]):
        job = project.run(*flags, "-H", "node1,node2", "python", "-u", "typo.py", status=2)
        assert "typo.py is missing on node1, node2\n" in job.stdout + job.stderr


def test_the_output_file_of_a_wrapper_is_no_script(project):
    everywhere(project, {"train.py": NEW})
    for host in ("node1", "node2"):
        project.write({"logs/out": host}, host)
        project.write({"bin/strace": '#!/bin/sh\nshift 2; "$@"'}, host, 0o755)
    words = ["/run/project/bin/strace", "-o", "logs/out", "python", "train.py"]
    assert project.lines(project.run("-H", "node1,node2", *words)) == ["new"] * 2


def test_data_and_what_the_command_makes_itself_may_differ(project):
    everywhere(project, {"train.py": NEW, "sub/made.py": NEW})
    project.write({"data.csv": "1", "made.py": NEW, "out.py": ""})
    project.write({"data.csv": "2", "made.py": OLD}, "node1")
    for words in [
        ["python", "train.py", "data.csv", "--out", "out.py"],
        shell("cd sub && python made.py"),
        ["env", "-C", "sub", "python", "made.py"],
        ["python", "-c", NEW, "made.py"],
        shell("cp train.py made.py; python made.py"),
    ]:
        assert project.lines(project.run("-H", "node1", *words)) == ["new"], words


def test_hosts_are_compared_with_each_other_if_the_launcher_lacks_the_script(project):
    everywhere(project, {"train.py": NEW}, hosts=["node1", "node2", "node3"])
    assert project.lines(project.run(*ALL, "python", "train.py")) == ["new"] * 3
    project.write({"train.py": OLD}, "node1")
    job = project.run(*ALL, "python", "train.py", status=2)
    assert job.headline() == "train.py on node1 differs from that on node2"


def test_the_image_of_an_mpijobs_launcher_sets_no_standard(project):
    everywhere(project, {"x.sh": "echo worker"})
    project.write({"x.sh": "echo launcher"})
    words, env = [*ALL, "sh", "x.sh"], {"K_MPI_JOB_ROLE": "launcher"}
    assert project.lines(project.run(*words, env=env)) == ["worker"] * 3
    project.write({"x.sh": "echo stale"}, "node3")
    job = project.run(*words, env=env, status=2)
    assert job.headline() == "x.sh on node3 differs from that on node1"


def test_a_stale_spare_never_runs(project):
    everywhere(project, {"x.sh": "echo new"})
    project.write({"x.sh": "echo stale"}, "node2")
    flags = ("-np", 1, "--health-check", '[ "$(hostname)" != node1 ]')
    assert project.lines(project.run(*flags, *ALL, "sh", "x.sh")) == ["new"]
    job = project.run(*flags, "-H", "node1,node2", "sh", "x.sh", status=255)
    assert "node2: x.sh differs from the launcher's on node2" in job.stderr


def test_a_restart_drops_a_host_whose_script_has_changed_but_follows_a_change_on_all(project):
    go = project.folder / "go"
    first = f'echo old "$(hostname)"; {AWAIT.format(go)}; [ "$TORCHELASTIC_RESTART_COUNT" = 1 ]'
    for edited, second in [
        (["launcher", "node2"], {"old node1", "old node3"}),
        (["launcher", "node1", "node2", "node3"], {"new"}),
    ]:
        go.unlink(missing_ok=True)
        everywhere(project, {"x.sh": first})
        job = project.start("-np", 2, "--max-restarts", 1, *ALL, "sh", "x.sh").wait_for("old", 2)
        everywhere(project, {"x.sh": "echo new"}, hosts=edited)
        go.touch()
        lines = project.lines(job.finish())
        assert {lines[1], lines[3]} == second


def test_a_stale_host_cannot_join_an_elastic_job(project):
    go, hosts = project.folder / "go", project.folder / "hosts"
    everywhere(project, {"x.sh": f"echo running; {AWAIT.format(go)}"})
    project.write({"x.sh": "echo stale"}, "node2")
    hosts.write_text("node1:1\n")
    job = project.start("--host-discovery-script", f"cat {hosts}", "sh", "x.sh").wait_for("running")
    hosts.write_text("node1:1\nnode2:1\n")
    job.wait_for("x.sh differs from the launcher's on node2")
    go.touch()
    assert project.lines(job.finish()) == ["running"]


def test_check_flags_other_versions_of_python_and_frameworks(project):
    for host, version in [("node1", "2.9.0"), ("node2", "2.9.0"), ("node3", "2.1.0")]:
        metadata = f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n"
        project.write({f"lib/torch-{version}.dist-info/METADATA": metadata}, host)
    project.write({"lib/sitecustomize.py": "import sys; sys.version_info = (3, 8, 1)"}, "node2")
    words = ["check", *ALL, "-x", "PYTHONPATH=/run/project/lib"]
    assert "differ in their torch version:\n  * node3 " in project.run(*words, "python").stdout
    report = json.loads(project.run(*words, "--json", "python").stdout)
    odd = {each["trait"]: each["groups"][0] for each in report["differences"]}
    assert odd == {
        "Python version": {"value": "3.8.1", "hosts": ["node2"], "odd": True},
        "torch version": {"value": "2.1.0", "hosts": ["node3"], "odd": True},
    }
    assert report["hosts"][0]["versions"]["Python"] == "{}.{}.{}".format(*sys.version_info)
