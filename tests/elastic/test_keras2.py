"""The elastic Keras programs, on Keras 2."""

import sys

import pytest

from tests.elastic.jobs import NO_RETURN, QUICK_RETURN

pytestmark = pytest.mark.full
KERAS2 = {"KERAS_BACKEND": "tensorflow", "TF_USE_LEGACY_KERAS": "1"}


@pytest.mark.parametrize("data", ["unshuffled", "sampler", "shuffled"])
def test_an_epoch_goes_on_where_it_was_cut(job, data):
    program = [sys.executable, "-m", "tests.elastic.programs.keras_resume", data]
    job.start("-np", 2, "--min-np", 1, *NO_RETURN, program=program, env=KERAS2)
    assert job.launch.finish().stdout.count("right") == 1


def test_data_that_is_split_again_misses_no_sample(job):
    program = [sys.executable, "-m", "tests.elastic.programs.keras_resize"]
    job.start("-np", 3, "--min-np", 1, *NO_RETURN, program=program, env=KERAS2)
    assert job.launch.finish().stdout.count("right") == 1


def test_a_new_worker_gets_the_weights_and_the_momentum(job):
    program = [sys.executable, "-m", "tests.elastic.programs.with_keras"]
    flags = ("-np", 2, "--min-np", 1, "--reset-limit", 2, *QUICK_RETURN)
    job.start(*flags, program=program, env=KERAS2)
    assert job.launch.finish().stdout.count("right") == 2
