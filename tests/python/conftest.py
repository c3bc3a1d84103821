"""What every Python test shares: a sample run, and the `cuda` marker."""

import functools
import os

import pytest
from helpers import attempt, run


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """The folder of a run with every reporter, which stopped at 1,700 steps, resumed at 1,000 and ended at 3,000."""
    folder = tmp_path_factory.mktemp("sample")
    run("every_reporter", folder, 1700)
    run("every_reporter", folder, 3000)
    return folder


@functools.cache
def why_no_cuda():
    """The library's own reason, or None if it can use a GPU."""
    probe = attempt("test_runtime", "--cuda", "--help")
    return probe.stdout.strip() if probe.returncode != 0 else None


def pytest_configure(config):
    config.addinivalue_line("markers", "cuda: needs a GPU; skipped without one unless SPOTTER_REQUIRE_CUDA is set")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and (reason := why_no_cuda()) is not None:
        (pytest.fail if "SPOTTER_REQUIRE_CUDA" in os.environ else pytest.skip)(reason)
