"""Elastic `fit` uses each batch once per epoch: see programs/keras_resume.py."""

import sys

import pytest

from tests.elastic.jobs import NO_RETURN

full = pytest.mark.full


@pytest.mark.parametrize(
    ("backend", "data"),
    [
        ("jax", "unshuffled"),
        ("torch", "loader"),
        pytest.param("torch", "unshuffled", marks=full),
        pytest.param("torch", "shuffled", marks=full),
        pytest.param("tensorflow", "unshuffled", marks=full),
        pytest.param("tensorflow", "sampler", marks=full),
        pytest.param("jax", "shuffled", marks=full),
    ],
)
def test_an_epoch_goes_on_where_it_was_cut(job, backend, data):
    program = [sys.executable, "-m", "tests.elastic.programs.keras_resume", data]
    job.start("-np", 2, "--min-np", 1, *NO_RETURN, program=program, env={"KERAS_BACKEND": backend})
    assert job.launch.finish().stdout.count("right") == 1
