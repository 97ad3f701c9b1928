"""Lightning 1.9's strategy="horovod" on the alias.

It runs only with `--lightning-1 FOLDER`, since scripts/setup does not install that release, and it
cannot stand beside Lightning 2. This fills the folder:

    pip install --no-deps --target FOLDER pytorch-lightning==1.9.5 torchmetrics==1.2.1 \\
        lightning-utilities 'setuptools<80' fsspec pyyaml tqdm
"""

import sys
from pathlib import Path

import pytest

from tests.python.scripts import assert_ok
from tests.support.jobs import Layout, job_env, run_job


@pytest.mark.needs("--lightning-1")
def test_the_weights_are_those_of_one_process(tmp_path, clean_env, pytestconfig):
    env = job_env(clean_env)
    env["PYTHONPATH"] += f":{pytestconfig.getoption('--lightning-1').absolute()}"
    script = Path(__file__).with_name("scripts") / "with_lightning_1.py"
    job = run_job([sys.executable, script, tmp_path / "first.ckpt"], Layout("local", (2,)), env)
    assert_ok(job)
    assert job.stdout.count(" is right") == 2 * 5
