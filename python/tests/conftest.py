import tempfile

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def assert_no_temporary_file_is_left(tmp_path_factory, monkeypatch):
    directory = tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    monkeypatch.setenv("TMPDIR", str(directory))
    yield
    assert list(directory.glob("bss*")) == []


@pytest.fixture
def sources():
    rng = np.random.default_rng(0)
    return np.c_[rng.laplace(size=20000), rng.uniform(-2, 2, 20000), rng.exponential(size=20000)]


@pytest.fixture
def mixture(sources):
    return sources @ np.array([[1, 0.5, 0.2], [0.4, 1, 0.6], [0.3, -0.7, 1]]) + [10, 0, -5]


@pytest.fixture
def assert_recovered(sources):
    def check(estimates):
        correlations = np.corrcoef(sources.T, estimates.T)[:3, 3:]
        assert abs(correlations).max(axis=1).min() > 0.999

    return check
