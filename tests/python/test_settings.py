"""Variables, as a script meets them."""

from tests.python.scripts import assert_ok, script
from tests.support.jobs import run_bare


def test_a_setting_is_read_as_written_or_refused_by_init(tmp_path, env):
    command = script(
        tmp_path,
        """
        for name in ("HOROVOD_DYNAMIC_PROCESS_SETS", "HVDRUN_SHARED_MEMORY"):
            os.environ[name] = "perhaps"
            with pytest.raises(ValueError, match=f"{name}: expected true or false.*'perhaps'"):
                hvd.init()
            assert not hvd.is_initialized()
            os.environ[name] = "Off"
        hvd.init()
        with pytest.raises(ValueError, match="needs dynamic process sets"):
            hvd.add_process_set([0])
        os.environ["HOROVOD_DYNAMIC_PROCESS_SETS"] = "True"
        hvd.init()
        assert hvd.add_process_set([0]).process_set_id == 1
        """,
    )
    assert_ok(*run_bare(command, 2, env, timeout=120))
