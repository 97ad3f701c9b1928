"""`cmake --install`, the .deb and the tarball."""

import pytest


@pytest.fixture
def prefix(run, build_dir, tmp_path):
    run("cmake", "--install", build_dir, "--component", "programs", "--prefix", "prefix")
    return tmp_path / "prefix"


def test_the_installed_launcher_runs_a_job(run, prefix):
    output = run(prefix / "bin/hvdrun", "-np", 2, "--no-prefix", "printenv", "HOROVOD_RANK")
    assert sorted(output.split()) == ["0", "1"]


def test_the_installed_bench_finds_its_mpi_shim(run, prefix):
    env = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    command = ["mpirun.openmpi", "--oversubscribe", "-np", 2, prefix / "bin/hvdrun-bench"]
    assert "2 ranks on one host" in run(*command, env=env)


def test_the_man_page_renders_without_warnings(run, prefix):
    page = prefix / "share/man/man1/hvdrun.1"
    assert run("sh", "-c", f"groff -man -ww -z {page} 2>&1") == ""
    text = run("groff", "-man", "-Tascii", "-P-cbou", page)
    assert "-np, --num-proc N" in text
    assert "hvdrun attach [" in text and "Flags of hvdrun logs" in text
    assert "255 for a host" in " ".join(text.split())


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("hvdrun --hostf", ["--hostfile"]),
        ("hvdrun check -H a:1,b:2 --dry", ["--dry-run"]),
        ("hvdrun benc", ["bench"]),
        ("hvdrun status --wa", ["--watch"]),
        ("hvdrun logs --fol", ["--follow"]),
        ("hvdrun stop --k", ["--kill"]),
        ("hvdrun atta", ["attach"]),
        ("hvdrun --hostfile ", []),
        ("hvdrun -np 2 python --hostf", []),
    ],
)
def test_bash_completes_flags_up_to_the_program(run, prefix, line, expected):
    script = """
        source "$1"; COMP_LINE=$2 COMP_POINT=${#2} COMP_WORDS=(hvdrun "${2##* }") COMP_CWORD=1
        _hvdrun; echo "${COMPREPLY[@]}"
    """
    file = prefix / "share/bash-completion/completions/hvdrun"
    assert run("bash", "-c", script, "bash", file, line).split() == expected


@pytest.mark.parametrize("shell", ["bash", "fish", "zsh"])
def test_the_shells_complete_a_jobs_name(run, prefix, tmp_path, shell):
    env = {"HOME": str(tmp_path), "PATH": f"{prefix}/bin:/usr/bin:/bin"}
    run(prefix / "bin/hvdrun", "--name", "nightly", "-np", 1, "true", env=env)
    scripts = {
        "bash": f"""
            source {prefix}/share/bash-completion/completions/hvdrun
            COMP_LINE='hvdrun logs -f nig' COMP_POINT=18 COMP_WORDS=(hvdrun nig) COMP_CWORD=1
            _hvdrun; echo "${{COMPREPLY[@]}}"
        """,
        "fish": f"""
            source {prefix}/share/fish/vendor_completions.d/hvdrun.fish
            complete -C 'hvdrun logs -f nig'
        """,
        "zsh": f"""
            zmodload zsh/zpty; zpty shell zsh -f
            zpty -w shell 'fpath+=({prefix}/share/zsh/vendor-completions)'
            zpty -w shell 'autoload compinit; compinit -u'
            zpty -w shell $'hvdrun status --recent nig\\t; echo end$?'
            zpty -r shell output '*end[0-9]*'; print -r $output
        """,
    }
    assert "nightly" in run("timeout", 60, shell, "-c", scripts[shell], env=env)


def test_fish_completes_flags(run, prefix):
    file = prefix / "share/fish/vendor_completions.d/hvdrun.fish"
    script = f"set PATH {prefix}/bin $PATH; source {file}; complete -C 'hvdrun --max-rest'"
    assert run("fish", "-c", script).startswith("--max-restarts\tStart a failed job again")


def test_zsh_completes_flags(run, prefix):
    script = f"""
        zmodload zsh/zpty; zpty shell zsh -f
        zpty -w shell 'fpath+=({prefix}/share/zsh/vendor-completions)'
        zpty -w shell 'autoload compinit; compinit -u'
        zpty -w shell 'hvdrun() {{ print -r "got:$* end" }}'
        zpty -w shell $'hvdrun -np 2 --max-rest\\t3'
        zpty -r shell output '*got:-np* end*'; print -r $output
    """
    assert "got:-np 2 --max-restarts 3 end" in run("timeout", 60, "zsh", "-fc", script)


@pytest.mark.full
def test_the_deb_and_the_tarball_hold_a_working_launcher_and_no_python(run, build_dir, tmp_path):
    run("cpack", "--config", build_dir / "CPackConfig.cmake", "-B", tmp_path)
    (deb,), (tarball,) = tmp_path.glob("*.deb"), tmp_path.glob("*.tar.gz")
    needs = run("dpkg-deb", "--field", deb, "Depends")
    assert "libssh" in needs
    assert not any(word in needs for word in ("python", "mpi", "hip", "cuda"))
    run("dpkg-deb", "--extract", deb, "deb")
    run("tar", "xf", tarball)
    for prefix in (tmp_path / "deb/usr", tmp_path / tarball.name.removesuffix(".tar.gz")):
        assert "2 ranks on one host" in run(prefix / "bin/hvdrun", "bench")
        assert list(prefix.glob("lib/**/cmake/hvdrun/hvdrunConfig.cmake"))
        assert not list(prefix.rglob("*.py"))
