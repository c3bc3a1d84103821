"""What a release wrote, and what was written against it, still work."""

import csv
import io
import shutil
import subprocess

import h5py
import numpy as np
import pytest
from helpers import ROOT, contents, run

RELEASE = ROOT / "tests" / "promises" / "0.1"


def test_the_pinned_files_are_unchanged():
    subprocess.run(["sha256sum", "--check", "--strict", "--quiet", "SHA256SUMS"], cwd=RELEASE, check=True)


def test_a_report_of_format_1_reads_whole(tmp_path):
    report = RELEASE / "run" / "report.h5"
    rows = list(csv.DictReader(io.StringIO(run("spotter", "export", report, "--keys", "*"))))
    with h5py.File(report) as file:
        for key in {row["key"] for row in rows}:
            stored = (file[key] if key in file else file[f"arrays/{key}/value"])[...].ravel()
            reported = stored.view(np.uint64) != 0x7FF80000000007A2 if stored.dtype == float else stored != -1
            assert [float(row["value"]) for row in rows if row["key"] == key] == list(stored[reported]), key
    assert len(rows) == 1028
    assert "mine" in run("spotter", "show", report)
    run("spotter", "html", report, "-o", tmp_path / "page.html")


def test_a_snapshot_of_format_1_resumes_as_an_unbroken_run(tmp_path):
    old = shutil.copytree(RELEASE / "run", tmp_path / "old")
    assert run("promise_0_1", old, 12) == "from 6\n"
    assert run("promise_0_1", tmp_path / "new", 12) == "from 0\n"
    with h5py.File(old / "report.h5") as resumed, h5py.File(tmp_path / "new" / "report.h5") as unbroken:
        for key in contents(RELEASE / "run" / "report.h5"):
            if resumed[key].dtype == object:
                assert list(resumed[key]) == list(unbroken[key])
            else:
                # The first half ran on another machine, which may round differently.
                assert resumed[key][...] == pytest.approx(unbroken[key][...], rel=1e-3, abs=1e-5, nan_ok=True), key


def test_every_flag_is_still_offered():
    for line in (RELEASE / "flags.txt").read_text().splitlines():
        command, flags = line.split(":")
        assert set(flags.split()) <= set(run(*command.split(), "--help").replace(",", " ").split()), command
