"""The flags and config keys that set Horovod's variables."""

import pytest

FLAGS = """
    --fusion-threshold-mb 3 --cycle-time-ms 3 --cache-capacity 7 --hierarchical-allreduce
    --no-hierarchical-allgather --torus-allreduce --autotune --autotune-log-file tune.csv
    --autotune-warmup-samples 1 --autotune-steps-per-sample 2 --autotune-bayes-opt-max-samples 4
    --autotune-gaussian-process-noise 0.5 --timeline-filename t.json --timeline-mark-cycles
    --no-stall-check --stall-check-warning-time-seconds 5 --stall-check-shutdown-time-seconds 6
    --mpi-threads-disable --num-nccl-streams 2 --thread-affinity 0 --gloo-timeout-seconds 9
    --log-level ERROR --log-hide-timestamp
"""

FILE = """
params:
  fusion_threshold_mb: 3
  cycle_time_ms: 3
  cache_capacity: 7
  hierarchical_allreduce: true
  hierarchical_allgather: false
  torus_allreduce: yes
autotune:
  enabled: True
  log_file: tune.csv
  warmup_samples: 1
  steps_per_sample: 2
  bayes_opt_max_samples: 4
  gaussian_process_noise: 0.5
timeline: {filename: t.json, mark_cycles: on}
stall_check: {enabled: false, warning_time_seconds: 5, shutdown_time_seconds: 6}
library_options:
  mpi_threads_disable: true
  num_nccl_streams: 2
  thread_affinity: 0
  gloo_timeout_seconds: 9
logging: {level: ERROR, with_timestamp: false}
"""

EXPECTED = {
    "FUSION_THRESHOLD": "3145728",
    "CYCLE_TIME": "3.0",
    "CACHE_CAPACITY": "7",
    "HIERARCHICAL_ALLREDUCE": "1",
    "HIERARCHICAL_ALLGATHER": "0",
    "TORUS_ALLREDUCE": "1",
    "AUTOTUNE": "1",
    "AUTOTUNE_LOG": "tune.csv",
    "AUTOTUNE_WARMUP_SAMPLES": "1",
    "AUTOTUNE_STEPS_PER_SAMPLE": "2",
    "AUTOTUNE_BAYES_OPT_MAX_SAMPLES": "4",
    "AUTOTUNE_GAUSSIAN_PROCESS_NOISE": "0.5",
    "TIMELINE": "t.json",
    "TIMELINE_MARK_CYCLES": "1",
    "STALL_CHECK_DISABLE": "1",
    "STALL_CHECK_TIME_SECONDS": "5",
    "STALL_SHUTDOWN_TIME_SECONDS": "6",
    "MPI_THREADS_DISABLE": "1",
    "NUM_NCCL_STREAMS": "2",
    "THREAD_AFFINITY": "0",
    "GLOO_TIMEOUT_SECONDS": "9",
    "LOG_LEVEL": "ERROR",
    "LOG_HIDE_TIME": "1",
}


def tuned(hvdrun, *words, config=None, **options):
    if config is not None:
        words = (*words, "--config-file", hvdrun.write("c.yaml", config))
    seen = hvdrun.variables(*words, **options)
    return {name: seen[f"HOROVOD_{name}"] for name in EXPECTED if f"HOROVOD_{name}" in seen}


def test_nothing_is_set_unless_given(hvdrun):
    assert tuned(hvdrun) == {}
    assert hvdrun.stderr == ""


def test_every_flag_sets_its_variable(hvdrun):
    assert tuned(hvdrun, *FLAGS.split()) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_key_sets_its_variable(hvdrun, encoding):
    assert tuned(hvdrun, config=FILE.replace("\n", "\r\n").encode(encoding)) == EXPECTED


def test_the_files_characters_are_never_rewritten(hvdrun):
    name = "a\u00a0b\u3000c\u200bd\ufeffe\u2009f.json"
    config = f'\ufeff# times\rtimeline:\r\n  filename: "{name}"\r\nautotune:\n  enabled: on\n'
    seen = tuned(hvdrun, config=f"{config}  log_file: {name}\n")
    assert (seen["TIMELINE"], seen["AUTOTUNE_LOG"]) == (name, name)


def test_env_beats_the_file_and_loses_to_the_settings_own_flag(hvdrun):
    words = ["--cycle-time-ms=3", "-x", "HOROVOD_CYCLE_TIME=1", "-x", "HOROVOD_CACHE_CAPACITY=1"]
    seen = tuned(hvdrun, *words, config="params: {cache_capacity: 2, cycle_time_ms: 2}")
    assert seen == {"CACHE_CAPACITY": "1", "CYCLE_TIME": "3.0"}


def test_a_flag_beats_the_file_which_beats_the_environment(hvdrun):
    inherited = {f"HOROVOD_{n}": "1" for n in ("CACHE_CAPACITY", "CYCLE_TIME", "NUM_NCCL_STREAMS")}
    config = "params: {cache_capacity: 2, cycle_time_ms: 2}\nautotune: {enabled: true}"
    seen = tuned(hvdrun, "--cache-capacity", 3, "--no-autotune", config=config, env=inherited)
    assert seen == {"CACHE_CAPACITY": "3", "CYCLE_TIME": "2.0", "NUM_NCCL_STREAMS": "1"}


def test_settings_of_what_is_off_are_not_written(hvdrun):
    config = "autotune: {warmup_samples: 1}\ntimeline: {mark_cycles: true, filename: null}"
    assert tuned(hvdrun, config=config) == {}


def test_a_stall_section_turns_the_check_on(hvdrun):
    seen = tuned(hvdrun, config="stall_check: {warning_time_seconds: 5}")
    assert seen == {"STALL_CHECK_DISABLE": "0", "STALL_CHECK_TIME_SECONDS": "5"}


def test_merges_and_repeated_keys_read_as_in_pyyaml(hvdrun):
    config = """
        base: &base {cache_capacity: 1, cycle_time_ms: 1}
        params: {cycle_time_ms: 2, cycle_time_ms: 3, <<: [*base]}
    """
    assert tuned(hvdrun, config=config) == {"CACHE_CAPACITY": "1", "CYCLE_TIME": "3.0"}


def test_a_controller_flag_beats_the_file(hvdrun):
    words = ["--dry-run", "-np", 1, "--config-file", hvdrun.write("c.yaml", "controller: MPI")]
    assert "through MPI" in hvdrun(*words).stdout
    assert "through Gloo" in hvdrun("--gloo", *words).stdout


def test_flags_without_effect_are_named_once(hvdrun):
    idle = ["--cycle-time-ms=1", "--autotune", "--disable-cache", "--jsrun", "--max-np=4"]
    stderr = hvdrun("-np", 2, *idle, "--fusion-threshold-mb=1", "--mpi-args=", "true").stderr
    for flag in [*idle, "--mpi-args"]:
        assert stderr.count(flag.split("=")[0]) == 1
    assert all("no effect" in line for line in stderr.splitlines())
    assert "--fusion" not in stderr
    assert hvdrun("-np", 1, *idle, "--log-level=ERROR", "true").stderr == ""


def test_unknown_keys_are_skipped_with_a_hint(hvdrun):
    assert tuned(hvdrun, config="params:\n  cache_capacty: 1\nlevel: INFO\n") == {}
    assert "c.yaml:2: " in hvdrun.stderr
    assert "did you mean params.cache_capacity?" in hvdrun.stderr
    assert "did you mean logging.level?" in hvdrun.stderr


def alias_bomb(merge):
    lines = ["a0: &a0 {x: 1}"]
    for level in range(1, 30):
        aliases = ", ".join([f"*a{level - 1}"] * 9)
        lines.append(f"a{level}: &a{level} {{{'<<' if merge else 'x'}: [{aliases}]}}")
    return "\n".join([*lines, "params: *a29"])


def test_aliases_are_never_expanded(hvdrun):
    assert tuned(hvdrun, config=alias_bomb(merge=False)) == {}


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("# nothing\n", "c.yaml is empty"),
        ("\ncontroller: nccl", "c.yaml:2: controller: expected gloo or mpi"),
        ("params:\n  cache_capacity: -1", "c.yaml:2: params.cache_capacity: expected a whole"),
        ("params:\n  cache_capacity: [1]", "c.yaml:2: params.cache_capacity: expected a single"),
        ("autotune:\n  enabled: maybe", "c.yaml:2: autotune.enabled: expected true or false"),
        ("params:\n  cache_capacity:1", "A space must follow each colon"),
        ("params:\n\tcache_capacity: 1", "Indent with spaces, not tabs"),
        ("```yaml\nparams:", "The line reads '```yaml'"),
        ("params: {a: 1\nb", "not valid YAML"),
        (b"timeline:\n  filename: caf\xe9", "c.yaml:2: this is not UTF-8 text"),
        ("params:\n\u00a0\u00a0cache_capacity: 1", "c.yaml:2: the key '\\xc2\\xa0"),
        ("controller:\u00a0mpi\nparams:\n", "Line 1 has a no-break space after a colon"),
        ("params\u200b:\n  cache_capacity: 1", "has a no-break space or another stray"),
        pytest.param("[" * 100_000, "c.yaml:1: n", id="deep"),
        pytest.param(alias_bomb(merge=True), "too many keys", id="bomb"),
        ("params: &p {<<: *p}", "too many keys"),
        pytest.param("#" * 2_000_000, "over 1 MiB", id="large"),
    ],
)
def test_a_bad_config_file_is_explained(hvdrun, config, message):
    assert message in hvdrun.refusal("--config-file", hvdrun.write("c.yaml", config), "true")
