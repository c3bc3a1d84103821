"""What a release wrote, and what was written against it, still work."""

import csv
import io
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
from helpers import ROOT, contents, run

PROMISES = ROOT / "tests" / "promises"
RELEASES = ["0.1", "0.2"]


def assert_same_run(resumed_folder, unbroken_folder, pinned):
    with h5py.File(resumed_folder / "report.h5") as resumed, h5py.File(unbroken_folder / "report.h5") as unbroken:
        for key in contents(pinned / "report.h5"):
            # The first half ran on another machine, which may round differently.
            if resumed[key].dtype == object:
                assert list(resumed[key]) == list(unbroken[key])
            elif key.endswith("/fingerprint"):
                assert resumed[key].shape == unbroken[key].shape, key
            else:
                assert resumed[key][...] == pytest.approx(unbroken[key][...], rel=1e-3, abs=1e-5, nan_ok=True), key


@pytest.mark.parametrize("release", RELEASES)
def test_the_pinned_files_are_unchanged(release):
    subprocess.run(["sha256sum", "--check", "--strict", "--quiet", "SHA256SUMS"], cwd=PROMISES / release, check=True)


@pytest.mark.parametrize(("folder", "cells"), [("0.1/run", 1028), ("0.2/run", 881), ("0.2/python_run", 627)])
def test_a_report_of_format_1_reads_whole(tmp_path, folder, cells):
    report = PROMISES / folder / "report.h5"
    rows = list(csv.DictReader(io.StringIO(run("spotter", "export", report, "--keys", "*"))))
    with h5py.File(report) as file:
        for key in {row["key"] for row in rows}:
            stored = (file[key] if key in file else file[f"arrays/{key}/value"])[...].ravel()
            reported = stored.view(np.uint64) != 0x7FF80000000007A2 if stored.dtype == float else stored != -1
            found = [float(row["value"]) for row in rows if row["key"] == key]
            np.testing.assert_array_equal(found, stored[reported], key)
    assert len(rows) == cells
    assert "mine" in run("spotter", "show", report)
    run("spotter", "html", report, "-o", tmp_path / "page.html")


@pytest.mark.parametrize("release", RELEASES)
def test_a_snapshot_of_format_1_resumes_as_an_unbroken_run(tmp_path, release):
    program, pinned = "promise_" + release.replace(".", "_"), PROMISES / release / "run"
    old = shutil.copytree(pinned, tmp_path / "old")
    assert run(program, old, 12) == "from 6\n"
    assert run(program, tmp_path / "new", 12) == "from 0\n"
    assert_same_run(old, tmp_path / "new", pinned)


def test_a_python_checkpoint_resumes_as_an_unbroken_run(tmp_path):
    pinned = PROMISES / "0.2" / "python_run"
    for folder, start in [(shutil.copytree(pinned, tmp_path / "old"), 5), (tmp_path / "new", 0)]:
        command = [sys.executable, pinned.parent / "script.py", folder, "12"]
        result = subprocess.run(command, capture_output=True, text=True, timeout=600)
        assert result.returncode == 0 and f"from {start}" in result.stderr.splitlines(), result.stderr
    assert_same_run(tmp_path / "old", tmp_path / "new", pinned)


@pytest.mark.parametrize("release", RELEASES)
def test_every_flag_is_still_offered(release):
    for line in (PROMISES / release / "flags.txt").read_text().splitlines():
        command, flags = line.split(":")
        assert set(flags.split()) <= set(run(*command.split(), "--help").replace(",", " ").split()), command
