"""Running the built programs, and reading what they write."""

import json
import os
import subprocess
from pathlib import Path

import h5py

ROOT = Path(__file__).parents[2]
BIN = Path(os.environ.get("SPOTTER_BIN", ROOT / "build" / "bin")).resolve()
INCLUDES = [f"-I{ROOT / module / 'include'}" for module in ["core", "extensions", "reporters"]]
DATA = Path("/usr/share/datasets/fashion-mnist")


def attempt(program, *arguments, env=None, cwd=None):
    command = [BIN / program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), cwd=cwd, timeout=600)


def run(program, *arguments, **options):
    """The standard output of a program that must succeed."""
    result = attempt(program, *arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def refusal(program, *arguments, **options):
    """The one line of a program that must fail."""
    result = attempt(program, *arguments, **options)
    assert result.returncode in (1, 2), result.stderr
    assert len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


def diff(*arguments):
    """The object of `spotter diff`, whose exit status must say the same."""
    result = attempt("spotter", "diff", *arguments, "--json")
    assert result.returncode in (0, 1), result.stderr
    found = json.loads(result.stdout)
    assert result.returncode == (found["first"] is not None)
    return found


def column(folder, key):
    with h5py.File(folder / "report.h5") as report:
        return report[key][...]


def contents(file):
    """Every dataset of an open or named file but the clock times, bit for bit."""
    if not isinstance(file, h5py.File):
        with h5py.File(file) as opened:
            return contents(opened)
    found = {}

    def note(name, item):
        if isinstance(item, h5py.Dataset) and not name.endswith("elapsed_time"):
            values = item[...]
            found[name] = (item.shape, values.tolist() if values.dtype == object else values.tobytes())

    file.visititems(note)
    return found
