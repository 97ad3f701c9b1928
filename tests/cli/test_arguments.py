"""The command line follows argparse's rules, as horovodrun's does."""

import re
from pathlib import Path

import hvdrun as package
import pytest


@pytest.mark.parametrize(
    "line",
    [
        "-np 2 -H a:3",
        "-np=2 -H=a:3",
        "-n 2 -Ha:3 -p22",
        "--num-proc=2 --hosts a:3 --fusion 3",
        "--num-p 2 --hosts=a:3 --out logs",
        "-np 3 -np 2 -H b:9 -H a:3",
        "-np 2 -hostfile hosts -prefix-timestamp",
        "-np 2 --hostf hosts --network-interfaces a,b --network-interface c",
        "-np 2 -H a:3 program -np 3 --no-such-flag",
        "-np 2 -H a:3 --mpi --mpi-args=-x --tcp --binding-args=",
    ],
)
def test_spellings(hvdrun, line):
    hvdrun.write("hosts", "a slots=3\n")
    assert hvdrun.plan(*line.split()) == ["a", "a"]


def test_a_value_with_a_space_may_start_with_a_dash(hvdrun):
    assert hvdrun.plan("-H", "a:1", "--mpi", "--mpi-args", "-x NAME") == ["a"]


@pytest.mark.parametrize("separator", [[], ["--"]])
def test_everything_after_the_program_is_the_programs(hvdrun, separator):
    words = ["--help", "-np", "3", "", "--", "a b"]
    result = hvdrun("-np", 1, "--no-prefix", *separator, "printf", "<%s>", *words)
    assert result.stdout.strip() == "".join(f"<{word}>" for word in words)


@pytest.mark.parametrize("value", ["", "{}", "[a,b]", "[[aa]]", "--", "++", "check", "'a'", "%%"])
def test_a_value_arrives_as_it_was_typed(hvdrun, value):
    words = ["--autotune", f"--autotune-log-file={value}", "-x", f"A={value}", "-x", "B=1"]
    seen = hvdrun.variables(*words)
    assert (seen["HOROVOD_AUTOTUNE_LOG"], seen["A"], seen["B"]) == (value, value, "1")


def test_an_abbreviation_means_horovodruns_flag_before_ours(hvdrun):
    assert "--elastic-timeout has no effect" in hvdrun("-np", 1, "--e", 5, "true").stderr
    assert hvdrun.variables("--en", "A=1")["A"] == "1"
    assert hvdrun.plan("-np", 1, "--de", "cpu") == ["localhost"]


def test_a_variable_is_read_only_without_its_flag(hvdrun):
    env = {"HOROVOD_START_TIMEOUT": "soon"}
    assert hvdrun.plan("-np", 1, "--start-timeout", 5, env=env) == ["localhost"]
    for words in [[], ["--start-timeout", 0]]:
        assert "HOROVOD_START_TIMEOUT: expected a number" in hvdrun.refusal(*words, "true", env=env)


def test_status_has_flags_of_its_own(hvdrun):
    text = hvdrun("status", "7", "--help").stdout
    assert "--watch" in text and "--hosts" not in text


def test_check_is_a_subcommand_only_as_the_first_word(hvdrun):
    (hvdrun.folder / hvdrun.write("check", "#!/bin/sh\necho mine\n")).chmod(0o755)
    path = f"{hvdrun.folder}:{hvdrun.env['PATH']}"
    assert hvdrun("-np", 1, "check", env={"PATH": path}).stdout == "[0]<stdout>:mine\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-np2 true", "Did you mean -np 2?"),
        ("--num_proc 2 true", "Did you mean --num-proc?"),
        ("--hostflie h true", "Did you mean --hostfile?"),
        ("--epochs=3 true", "unknown flag '--epochs'"),
        ("-host a true", "It could be -hostfile or -h"),
        ("-np", "-np needs N"),
        ("-np two true", "-np: expected a whole number, 1 to"),
        ("-np 0 true", "-np: expected a whole number, 1 to"),
        ("-np 2", "no program to run"),
        ("--mpi-args -x true", "write --mpi-args='-x'"),
        ("--verbose=1 true", "--verbose takes no value"),
        ("--gloo --mpi true", "--gloo and --mpi exclude each other"),
        ("-H a:1 --hostfile h true", "--hosts and --hostfile exclude each other"),
        ("--autotune --no-autotune true", "exclude each other"),
        ("--log-with-timestamp -prefix-timestamp true", "exclude each other"),
        ("--cache-capacity -1 true", "--cache-capacity: expected a whole number, 0 or more"),
        ("--cycle-time-ms nan true", "--cycle-time-ms: expected a number"),
        ("--autotune-gaussian-process-noise 1.5 true", "over the limit of 1"),
        ("--log-level LOUD true", "expected TRACE, DEBUG, INFO, WARNING, ERROR or FATAL"),
        ("-p 70000 true", "--ssh-port: 70000 is over the limit of 65535"),
        ("--port-range 9-1 true", "--port-range: expected a whole number, 9 to 65535"),
        ("--port-range 9 true", "expected LOW-HIGH"),
        ("--cpu-bind all true", "expected none, gpu or cores"),
        ("--grace-time -1 true", "--grace-time: expected a number, 0 or more"),
        ("--env UNSET true", "'UNSET' is not set here"),
        ("--env =1 true", "not a variable's name"),
        ("-np 2 --show-ranks 2 true", "names none of the ranks"),
        ("-np 4 --show-ranks 0,4-7 true", "names more than the ranks, which are 0 to 3"),
        ("--min-np 1 --max-np 2 -H localhost:2 --show-ranks 2 true", "names none of the ranks"),
        ("--json true", "--json goes with"),
        ("check --mpi --jsrun", "--mpi and --jsrun exclude each other"),
        ("--watch true", "unknown flag '--watch'"),
        ("status --verbose", "status does not take '--verbose'"),
        ("status 1 --all 2", "status does not take '2'"),
        ("status a/b", "status does not take 'a/b'"),
        ("status --recent --watch", "--recent shows records"),
        ("stop a b", "stop does not take 'b'"),
        ("attach --follow", "attach does not take '--follow'"),
        ("logs --rank x", "--rank: expected ranks as in 0,4-7"),
        ("logs --tail -1", "--tail: expected a whole number"),
        ("--name 123 true", "'123' cannot name a job"),
        ("--name ../a true", "'../a' cannot name a job"),
        ("--blacklist-cooldown-range 1 true", "expected a whole number"),
    ],
)
def test_bad_usage_is_explained(hvdrun, line, message):
    assert message in hvdrun.refusal(*line.split())


def test_no_arguments_give_examples(hvdrun):
    assert "hvdrun -np 4 python train.py" in hvdrun.refusal()


@pytest.mark.parametrize("flag", ["-v", "--version", "--vers"])
def test_version(hvdrun, flag):
    assert hvdrun(flag, "--no-such-flag").stdout == f"{package.__version__}\n"


def test_help_is_grouped_and_fits_a_terminal(hvdrun):
    lines = hvdrun("--help").stdout.splitlines()
    assert {"Examples:", "Hosts:", "Output:", "Network:"} <= set(lines)
    assert max(map(len, lines)) <= 80


def test_the_reference_has_every_flag_of_the_help(hvdrun):
    heads = re.findall(r"^  (-[\w-]+(?:, -[\w-]+)*)", hvdrun("-h").stdout, re.MULTILINE)
    flags = {flag for head in heads for flag in head.split(", ")}
    page = (Path(__file__).parents[2] / "docs/command-line.md").read_text()
    assert len(flags) >= 70
    assert flags - set(re.findall(r"`(-[\w-]+)", page)) == set()


def test_env_sets_and_forwards(hvdrun):
    seen = hvdrun.variables("--env", "A=b=c d", "-x", "B", "--env=C=", env={"A": "old", "B": "1"})
    assert (seen["A"], seen["B"], seen["C"]) == ("b=c d", "1", "")
