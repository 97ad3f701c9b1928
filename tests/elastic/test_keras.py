"""Elastic `fit` uses each sample once per epoch: see keras_resume.py and keras_resize.py."""

import sys

import pytest

from tests.elastic.jobs import NO_RETURN

full = pytest.mark.full


@pytest.mark.parametrize(
    ("backend", "data"),
    [
        ("jax", "shuffled"),
        ("torch", "loader"),
        pytest.param("torch", "unshuffled", marks=full),
        pytest.param("torch", "shuffled", marks=full),
        pytest.param("tensorflow", "shuffled", marks=full),
        pytest.param("tensorflow", "sampler", marks=full),
        pytest.param("jax", "unshuffled", marks=full),
    ],
)
def test_an_epoch_goes_on_where_it_was_cut(job, backend, data):
    program = [sys.executable, "-m", "tests.elastic.programs.keras_resume", data]
    job.start("-np", 2, "--min-np", 1, *NO_RETURN, program=program, env={"KERAS_BACKEND": backend})
    assert job.launch.finish().stdout.count("right") == 1


@full
@pytest.mark.parametrize("backend", ["jax", "tensorflow", "torch"])
def test_data_that_is_split_again_misses_no_sample(job, backend):
    program = [sys.executable, "-m", "tests.elastic.programs.keras_resize"]
    job.start("-np", 3, "--min-np", 1, *NO_RETURN, program=program, env={"KERAS_BACKEND": backend})
    assert job.launch.finish().stdout.count("right") == 1
