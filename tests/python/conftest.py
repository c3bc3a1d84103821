"""What every Python test shares: sample runs and data, and the markers."""

import functools
import gzip
import os
import signal

import pytest
from helpers import DATA, attempt, run


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """The folder of a run with every reporter, which stopped at 1,700 steps, resumed at 1,000 and ended at 3,000."""
    folder = tmp_path_factory.mktemp("sample")
    run("every_reporter", folder, 1700)
    run("every_reporter", folder, 3000)
    return folder


@pytest.fixture(scope="session")
def small_data(tmp_path_factory):
    """The first 1,000 examples of each split, not gzipped, which load quickly."""
    folder = tmp_path_factory.mktemp("data")
    for path in DATA.glob("*.gz"):
        header, each = (16, 784) if "images" in path.name else (8, 1)
        with gzip.open(path) as file:
            start = file.read(header + 1000 * each)
        (folder / path.stem).write_bytes(start[:4] + (1000).to_bytes(4, "big") + start[8:])
    return folder


@pytest.fixture(scope="session")
def default_run(tmp_path_factory):
    """The folder of fashion_mnist with its defaults."""
    place = tmp_path_factory.mktemp("default")
    assert "result/run-1/report.h5" in run("fashion_mnist", "--device", "cpu", cwd=place)
    return place / "result" / "run-1"


@functools.cache
def why_no_cuda():
    """The library's own reason, or None if it can use a GPU."""
    probe = attempt("test_runtime", "--cuda", "--help")
    return probe.stdout.strip() if probe.returncode != 0 else None


def pytest_configure(config):
    # A shell starts background jobs with Ctrl-C ignored, and their children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "cuda: needs a GPU; skipped without one unless SPOTTER_REQUIRE_CUDA is set")
    config.addinivalue_line("markers", "slow: takes long; CI runs it only with --full")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and (reason := why_no_cuda()) is not None:
        (pytest.fail if "SPOTTER_REQUIRE_CUDA" in os.environ else pytest.skip)(reason)
