"""Ranks that finish before the others."""

import json
import re

import pytest

from tests.support.cluster_host import wait_until


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("first", "leave", "back_end"),
    [
        (0, "sys.exit()", "--gloo"),
        (0, "sys.exit()", "--mpi"),
        (1, "hvd.shutdown(); os._exit(0)", "--gloo"),
        pytest.param(0, "hvd.shutdown(); sys.exit()", "--gloo", marks=pytest.mark.full),
        pytest.param(2, "sys.exit()", "--gloo", marks=pytest.mark.full),
        pytest.param(2, "hvd.shutdown(); sys.exit()", "--mpi", marks=pytest.mark.full),
    ],
)
def test_only_operations_that_need_a_finished_rank_fail(start_job, cluster, first, leave, back_end):
    body = f"""
        import pytest
        rest = hvd.ProcessSet([rank for rank in range(4) if rank != {first}])
        hvd.init(process_sets=[rest])
        large = np.ones(300_000)
        assert (hvd.allreduce(large, op=hvd.Sum) == 4).all()
        if hvd.rank() == {first}: {leave}
        for needs_it in (hvd.barrier, hvd.join, lambda: hvd.send(x, {first})):
            with pytest.raises(hvd.HorovodInternalError, match="lost rank {first} on node"):
                needs_it()
        for _ in range(20):
            assert (hvd.allreduce(large, op=hvd.Sum, process_set=rest) == 3).all()
        if hvd.rank() == rest.ranks[0]: hvd.send(large, 3)
        if hvd.rank() == 3: assert hvd.recv(np.zeros_like(large), rest.ranks[0]).all()
    """
    job = start_job(body, back_end, "-H", "node1:2,node2:2", cluster=cluster)
    assert job.finish() == 0, job.output


@pytest.mark.parametrize("first", [0, 2])
def test_an_elastic_worker_that_has_finished_training_may_end_first(start_job, first):
    body = f"""
        rest = hvd.ProcessSet([rank for rank in range(3) if rank != {first}])
        hvd.init(process_sets=[rest])
        hvd.elastic.run(lambda state: None)(hvd.elastic.ObjectState())
        if hvd.rank() != {first}:
            wait_for("go")
            print("sum", hvd.allreduce(x, op=hvd.Sum, process_set=rest)[0, 0])
        hvd.shutdown()
        print("has left")
    """
    job = start_job(body, "-np", "3", "--min-np", "1", "-H", "localhost:3", "--verbose")
    job.until("has left" if first == 0 else "exited with code 0")
    job.release("go")
    assert job.finish() == 0, job.output
    assert job.output.count("sum 2.0") == 2


def test_a_later_failure_is_not_blamed_on_a_departure_that_the_ranks_got_over(start_job):
    body = """
        import pytest
        rest = hvd.ProcessSet([0, 1])
        hvd.init(process_sets=[rest])
        if hvd.rank() == 2: sys.exit()
        with pytest.raises(hvd.HorovodInternalError): hvd.barrier()
        hvd.barrier(process_set=rest)
        if hvd.rank() == 1: sys.exit(7)
        hvd.barrier(process_set=rest)
    """
    job = start_job(body, "-np", "3")
    assert job.finish() == 7
    assert "hvdrun: rank 1 on localhost exited with code 7" in job.output


def test_the_others_can_save_on_a_signal_after_rank_0_has_finished(start_job):
    body = """
        told = []
        signal.signal(signal.SIGTERM, lambda *_: told.append(1))
        rest = hvd.ProcessSet([1, 2])
        hvd.init(process_sets=[rest])
        if hvd.rank() > 0:
            while not told: time.sleep(0.02)
            time.sleep(0.3)  # Long enough for the signal to have ended rank 0.
            hvd.barrier(process_set=rest)
            print("saved")
    """
    job = start_job(body, "-np", "3", "--stall-check-warning-time-seconds", "1")
    job.until("has waited at exit")
    job.process.terminate()
    job.finish()
    assert job.output.count(":saved") == 2, job.output


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("late", "then", "back_end"),
    [
        (1, "pass", "--gloo"),
        (0, "hvd.shutdown()", "--mpi"),
        pytest.param(1, "pass", "--mpi", marks=pytest.mark.full),
    ],
)
def test_the_wait_at_exit_is_shown_reported_and_ended(start_job, cluster, late, then, back_end):
    body = f"""
        hvd.init()
        if hvd.rank() == {late}:
            {then}
            wait_for("never")
    """
    limits = ["--stall-check-warning-time-seconds", "2", "--stall-check-shutdown-time-seconds", "8"]
    job = start_job(body, back_end, "-H", "node1,node2", *limits, cluster=cluster)
    culprit = f"rank {late} on node{late + 1}"
    assert re.search(rf"has waited at exit for \d+ s, for {culprit}", job.until("has waited"))

    def waiting_in():
        (only,) = json.loads(cluster.run(["hvdrun", "status", "--json"]).stdout)["jobs"]
        return only["ranks"][1 - late].get("waiting_in")

    wait_until(lambda: waiting_in() == f"exit, for {culprit}", "the status to show the wait")
    assert job.finish() == 1
    assert f"hvdrun: {culprit} stalled the job" in job.output


def test_rank_0_stops_waiting_at_exit_when_another_rank_fails(start_job):
    body = """
        hvd.init()
        if hvd.rank() == 1: hvd.barrier()
        if hvd.rank() == 2: wait_for("never")
    """
    job = start_job(body, "-np", "3")
    assert job.finish() == 1
    assert "rank 0 on localhost exited with code 0 while other ranks still needed it" in job.output
