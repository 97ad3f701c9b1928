"""Faults injected into the doubles. No launcher ends these ranks, so each must end by itself."""

import sys

import pytest

from tests.support.jobs import run_bare


@pytest.fixture
def outputs(gpu_env):
    def run(*arguments, size=2, codes=None, **variables):
        argv = [sys.executable, "-m", "tests.gpu.fault_worker", *arguments]
        ranks = run_bare(argv, size, gpu_env | variables, timeout=120)
        assert [rank.returncode for rank in ranks] == (codes or [0] * size), ranks
        return [rank.stdout for rank in ranks]

    return run


def test_a_dead_peer_frees_the_stream_and_raises(outputs):
    survivor, _ = outputs("peer_dies", codes=[0, 9])
    result, later = survivor.splitlines()
    assert result.startswith("result:") and "lost rank 1" in result
    assert later.startswith("HorovodInternalError") and "lost rank 1" in later


def test_a_stuck_gpu_meets_the_deadline(outputs):
    for text in outputs("peer_hangs", HVDRUN_GPU_TIMEOUT="3"):
        assert "HorovodInternalError" in text
        assert "has not finished an operation in 3 s" in text


def test_a_fault_that_nccl_meets_in_the_background_reaches_every_rank(outputs):
    for text in outputs("network_fails"):
        assert "HorovodInternalError" in text and "there was a network error" in text


def test_a_kernel_that_a_fault_has_ended_is_not_taken_for_a_result(gpu_env, build_dir):
    first, _ = run_bare([build_dir / "tests/device_wait_worker"], 2, gpu_env, timeout=120)
    assert first.returncode == 0 and "there was a network error" in first.stdout, first


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ("ncclCommInitRankConfig", 2, "failed while connecting"),
        ("ncclConnect", 2, "failed while connecting"),
        ("ncclAllGather", 1, "failed while launching"),
        ("cudaMalloc", 2, "out of memory"),
        ("cudaLaunchKernel", 700, "illegal memory access"),
    ],
)
def test_a_failing_call_is_named_on_every_rank(outputs, call, error, words):
    for text in outputs("call_fails", call, str(error)):
        assert "HorovodInternalError" in text and "rank 1" in text and words in text


def test_a_job_that_succeeds_leaves_no_record(outputs, tmp_path):
    assert outputs("allreduce", HVDRUN_RECORD_DIR=str(tmp_path)) == ["finished\n"] * 2
    assert list(tmp_path.iterdir()) == []


def test_the_abort_does_not_need_a_driver_that_answers(outputs):
    first, _ = outputs("driver_is_jammed", HVDRUN_GPU_TIMEOUT="2")
    assert first.startswith("result:") and "has not finished an operation in 2 s" in first


def test_peers_hear_of_an_abort_before_its_rubbish_reaches_them(outputs):
    for text in outputs("abort_spoils_a_peers_kernel", size=3):
        assert "used" not in text and "there was a network error" in text


def test_a_gpu_that_an_abort_does_not_free_ends_the_process(outputs):
    for text in outputs("gpu_never_comes_back", codes=[1, 1], HVDRUN_GPU_TIMEOUT="1"):
        assert "The GPU is still stuck 1 s after the abort" in text and "used" not in text


@pytest.mark.parametrize("blocking", ["0", "1"])
def test_connecting_meets_the_deadline_even_if_the_library_blocks(outputs, blocking):
    variables = {"HVDRUN_GPU_TIMEOUT": "1", "NCCL_COMM_BLOCKING": blocking}
    for text in outputs("peer_stalls_in_connecting", **variables):
        assert "HorovodInternalError" in text and "was still connecting after 1 s" in text


def test_a_host_that_ran_ahead_ends_before_it_can_use_a_failed_result(outputs):
    variables = {"HOROVOD_ENABLE_ASYNC_COMPLETION": "1"}
    first, _ = outputs("runs_ahead_of_a_dying_peer", codes=[1, 9], **variables)
    assert first.startswith("ran ahead\n") and "used" not in first
    assert "lost rank 1" in first and "so this process ends" in first


def test_a_full_gpu_means_host_memory_until_there_is_room(outputs):
    first, second = outputs("memory_is_full_at_first")
    assert "has no room for the fusion buffer" in first and "out of memory" in first
    assert first.endswith("finished\n") and second == "finished\n"


def test_sends_in_a_set_with_a_rank_that_uses_no_gpu_say_why_they_are_staged(outputs):
    sender, *others = outputs("sends_beside_a_rank_without_a_gpu", size=3)
    assert "has used no GPU" in sender and sender.endswith("finished\n")
    assert others == ["finished\n"] * 2


@pytest.mark.parametrize(
    "scenario",
    ["recovers", "memory_is_short_once", "joins_before_using_a_gpu", "exits_with_work_in_flight"],
)
def test_the_job_goes_on(outputs, scenario):
    for text in outputs(scenario):
        assert text.endswith("finished\n")


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"HVDRUN_NCCL_LIBRARY": "/no/nccl"}, "has no NCCL: /no/nccl was not found"),
        ({"DOUBLE_NCCL_VERSION": "21200"}, "NCCL 2.12.0 is older than 2.14.0"),
        ({"GPU_VENDORS": "cuda,rocm"}, "an AMD one"),
    ],
)
def test_without_a_library_tensors_are_staged_unless_it_is_demanded(outputs, variables, words):
    first, second = outputs("allreduce", **variables)
    assert "go through host memory" in first and words in first and first.endswith("finished\n")
    assert second == "finished\n"
    for text in outputs("allreduce", **variables, HVDRUN_GPU_COLLECTIVES="vendor"):
        assert "HVDRUN_GPU_COLLECTIVES is 'vendor', but" in text and words in text


def test_ranks_on_one_gpu_can_use_nccl_where_it_allows_that(outputs):
    shared = {"GPU_SHARED": "1", "HVDRUN_GPU_COLLECTIVES": "vendor"}
    assert "invalid usage" in outputs("allreduce", **shared)[0]
    assert outputs("allreduce", **shared, NCCL_MULTI_RANK_GPU_ENABLE="1") == ["finished\n"] * 2


@pytest.mark.parametrize(
    ("scenario", "variables", "words"),
    [
        ("names_a_missing_device", {}, "CUDA device 99 failed while selecting it"),
        ("allreduce", {"HVDRUN_CUDA_LIBRARY": "/no/driver"}, "/no/driver was not found"),
        ("allreduce", {"HVDRUN_GPU_COLLECTIVES": "nccl"}, "expected auto, vendor or host"),
        ("allreduce", {"HVDRUN_GPU_TIMEOUT": "-1"}, "HVDRUN_GPU_TIMEOUT"),
    ],
)
def test_bad_input_is_named(outputs, scenario, variables, words):
    assert words in outputs(scenario, size=1, **variables)[0]
