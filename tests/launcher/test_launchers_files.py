"""A host that lacks the launcher's folder or Python environment never runs a stand-in for it."""

import pytest

from tests.support.launches import ClusterSite, by_rank, shell

pytestmark = pytest.mark.cluster

HOST = ("-H", "node1:1")


@pytest.fixture
def site(make_cluster):
    return ClusterSite(make_cluster(1))


def refusals(site, *command, status, **options):
    """What a job, an elastic job and the check say, none of which may start a rank."""
    jobs = [
        site.run(*words, *HOST, *command, status=status, **options)
        for words in ([], ["--min-np", 1], ["check"])
    ]
    assert not any(by_rank(job.stdout) for job in jobs)
    return [job.stdout + job.stderr for job in jobs]


def test_a_stale_copy_in_the_home_folder_is_run_only_on_request(site):
    site["launcher"].write("/run/project/train.sh", "echo new")
    site["node1"].write(site.cluster.home / "train.sh", "echo stale")
    fault = f"Ranks would run in {site.cluster.home}, where 'train.sh' is not the launcher's"
    for text in refusals(site, "sh", "train.sh", status=2, cwd="/run/project"):
        assert fault in text
    # A program may open a file that its command does not name.
    assert fault in site.run(*HOST, "true", status=2, cwd="/run/project").stderr
    job = site.run(*HOST, "--cwd", "~", "sh", "train.sh", cwd="/run/project")
    assert (by_rank(job.stdout), job.stderr) == ({0: ["stale"]}, "")


def test_a_file_that_the_command_names_must_be_on_the_host(site):
    for name in ("train.py", "conf/a b.yaml"):
        site["launcher"].write(f"/run/project/{name}", "")
    for words, named in [
        (["echo", "-m", "train"], "train.py"),
        (["echo", "--config=conf"], "conf"),
        (["echo", "conf/a b.yaml"], "conf/a b.yaml"),
        (shell("true; cat <train.py"), "train.py"),
    ]:
        job = site.run(*HOST, *words, status=2, cwd="/run/project")
        assert f"where '{named}' is not the launcher's" in job.stderr
    for words in (["echo", "train"], shell(". /dev/null; true")):
        assert "running in" in site.run(*HOST, *words, cwd="/run/project").stderr


@pytest.fixture
def venv(site):
    """Variables with an active environment that only the launcher has."""
    site["launcher"].write("/run/venv/bin/python", "#!/bin/sh\necho venv\n", mode="755")
    site["node1"].write("/run/other/python", "#!/bin/sh\necho other\n", mode="755")
    return {"PATH": f"/run/venv/bin:/run/other:{site.cluster.env['PATH']}"}


def script(site, name, text):
    (site.folder / name).write_text(text)
    (site.folder / name).chmod(0o755)
    return f"./{name}"


def test_another_python_never_stands_in_for_the_active_environments(site, venv):
    fault = "python is /run/venv/bin/python on the launcher, but /run/other/python here"
    for text in refusals(site, "python", status=127, env=venv):
        assert fault in text
    for command in [
        ["env", "A=1", "nice", "-n", "5", "python"],
        shell("cd /tmp && exec python -V"),
        [script(site, "train.py", "#!/usr/bin/env python\n")],
        [script(site, "train.sh", "#!/bin/bash\n# source x\nset -e\nA=1 \\\n  python x\n")],
        ["bash", "-e", "train.sh"],
    ]:
        assert fault in site.run(*HOST, *command, status=127, env=venv).stderr

    site["node1"].run("mkdir -p /run/venv/bin; ln -s /no/python3 /run/venv/bin/python", check=True)
    assert "broken link to '/no/python3'" in site.run(*HOST, "python", status=127, env=venv).stderr
    site["node1"].write("/run/venv/bin/python", "#!/bin/sh\necho venv\n", mode="755")
    assert by_rank(site.run(*HOST, "python", env=venv).stdout) == {0: ["venv"]}


def test_a_command_that_does_not_use_the_launchers_environment_runs_without_it(site, venv):
    script(site, "activate", "PATH=/run/other\n")
    for command, output in [
        (["echo", "python"], "python"),
        (["/run/other/python"], "other"),
        (["--env", "PATH=/run/other", "python"], "other"),
        (["env", "PATH=/run/other", "python"], "other"),
        (shell("export PATH=/run/other; python"), "other"),
        (shell("train() { python; }; if true; then . ./activate; fi; train"), "other"),
        (shell("echo 'cd x; python' # ; python"), "cd x; python"),
        (shell("cat <<END\npython\nEND"), "python"),
        ([script(site, "own.sh", "#!/bin/sh\n. ./activate\npython\n")], "other"),
    ]:
        job = site.run(*HOST, *command, env=venv)
        assert (by_rank(job.stdout), job.stderr) == ({0: [output]}, "")
