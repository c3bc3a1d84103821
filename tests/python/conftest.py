"""What every Python test shares: where the programs are, and the `cuda` marker."""

import functools
import os
import subprocess
from pathlib import Path

import pytest

BIN = Path(os.environ.get("SPOTTER_BIN", Path(__file__).parents[2] / "build" / "bin")).resolve()


@pytest.fixture(scope="session")
def bin_dir():
    """The folder of the built programs: SPOTTER_BIN, or build/bin."""
    assert BIN.is_dir(), f"{BIN} does not exist. Build the project, or set SPOTTER_BIN."
    return BIN


@functools.cache
def why_no_cuda():
    """The library's own reason, or None if it can use a GPU."""
    probe = subprocess.run([BIN / "test_runtime", "--cuda", "--help"], capture_output=True, text=True)
    return probe.stdout.strip() if probe.returncode != 0 else None


def pytest_configure(config):
    config.addinivalue_line("markers", "cuda: needs a GPU; skipped without one unless SPOTTER_REQUIRE_CUDA is set")


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and (reason := why_no_cuda()) is not None:
        (pytest.fail if "SPOTTER_REQUIRE_CUDA" in os.environ else pytest.skip)(reason)
