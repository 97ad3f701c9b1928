"""The timeline, as Python starts and stops it."""

import json

from tests.python.scripts import assert_ok, script
from tests.support.jobs import run_bare


def tensor_names(events):
    return {e["args"].get("name") for e in events if e.get("name") == "process_name"}


def test_records_between_start_and_stop(tmp_path, env):
    command = script(
        tmp_path,
        """
        import json, pathlib

        path = pathlib.Path(sys.argv[1])
        hvd.init()
        hvd.allreduce(np.ones(2), name="before")
        hvd.start_timeline(path, mark_cycles=True)
        hvd.barrier()
        hvd.allreduce(np.ones(2, "int64"), name='odd "name"')
        hvd.stop_timeline()
        if hvd.rank() == 0:
            json.loads(path.read_text())
        hvd.barrier()  # Rank 0 records the other ranks' submissions until it has stopped.
        hvd.allreduce(np.ones(2), name="after")
        """,
    )
    path = tmp_path / "timeline.json"
    assert_ok(*run_bare([*command, str(path)], 2, env | {"HOROVOD_TIMELINE": "DYNAMIC"}))
    events = json.loads(path.read_text())
    names = tensor_names(events)
    assert 'allreduce.odd "name"' in names and not names & {"allreduce.before", "allreduce.after"}
    assert {"NEGOTIATE_ALLREDUCE", "ALLREDUCE", "CYCLE_START"} <= {e.get("name") for e in events}
    assert {"dtype": "int64", "shape": "[2]"} in [e.get("args") for e in events if e["ph"] == "E"]
    assert "start_time_since_epoch_in_micros" in path.read_text()


def test_variable_records_the_whole_job(tmp_path, env):
    command = script(tmp_path, "hvd.init(); hvd.broadcast(1, 0, 'seed')")
    path = tmp_path / "timeline.json"
    assert_ok(*run_bare(command, 2, env | {"HOROVOD_TIMELINE": str(path)}))
    assert "broadcast.seed" in tensor_names(json.loads(path.read_text()))


def test_starting_needs_the_variable(tmp_path, env):
    command = script(tmp_path, "hvd.init(); hvd.start_timeline(sys.argv[1])")
    (rank,) = run_bare([*command, str(tmp_path / "timeline.json")], 1, env)
    assert "ValueError: start_timeline() needs HOROVOD_TIMELINE" in rank.stdout
