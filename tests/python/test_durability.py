"""A kill, and a full disk, at every file operation of a short run."""

import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from helpers import BIN, attempt, contents, run


def with_faults(folder, **settings):
    env = {f"FAULT_{name.upper()}": str(value) for name, value in settings.items()}
    env |= {"FAULT_FOLDER": str(folder), "LD_PRELOAD": str(BIN.parent / "lib" / "libfile_faults.so")}
    result = attempt("short_run", folder, env=env | {"OPENBLAS_NUM_THREADS": "1"})
    return result, result.stdout.split()


@pytest.mark.parametrize("compress", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", ["kill", "full"])
def test_the_report_is_the_last_commit_and_a_resume_finishes_it(tmp_path, monkeypatch, kind, compress):
    if compress:
        monkeypatch.setenv("SHORT_RUN_COMPRESS", "1")
    (tmp_path / "history").mkdir()
    whole, events = with_faults(tmp_path / "whole", history=tmp_path / "history")
    assert whole.returncode == 0
    commits = [contents(tmp_path / "history" / str(index)) for index in range(events.count("@published"))]
    assert {"main/late", "arrays/main/picture/value", "table/x", "table/count"} <= commits[-1].keys()
    operations = events.count("@operation")
    assert operations > 200

    def check(at):
        folder = tmp_path / f"at-{at}-"
        result, events = with_faults(folder, kind=kind, at=at)
        errors = [line for line in result.stderr.splitlines() if "kept the earlier" not in line]
        if kind == "kill":
            assert result.returncode == 137, at
        elif "@refused" in events:
            assert result.returncode == 1, (at, result.stderr)
            assert len(errors) == 1 and "No space left on device" in errors[0] and str(folder) in errors[0], (
                at,
                errors,
            )
        if published := events.count("@published"):
            assert contents(folder / "report.h5") == commits[published - 1], at
        else:
            assert not (folder / "report.h5").exists(), at

        run("short_run", folder, env={"OPENBLAS_NUM_THREADS": "1"})
        assert contents(folder / "report.h5") == commits[-1], at
        assert {path.name for path in folder.glob("report.h5*")} == {"report.h5"}, at
        shutil.rmtree(folder)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(check, range(1, operations + 1)))


@pytest.mark.parametrize("locking", [True, False])
def test_readers_never_fail_and_never_disturb_a_run_or_its_resume(tmp_path, locking):
    flags = ["--device", "cpu", "--limit", "256", "--commit-interval", "0", "--snapshot-every", "50", "--resume"]
    run("fashion_mnist", *flags, "--iterations", 60, "--out", tmp_path)
    with h5py.File(tmp_path / "report.h5", locking=locking) as held:
        before = contents(held)
        command = [BIN / "fashion_mnist", *flags, "--iterations", "400", "--out", tmp_path]
        lengths = set()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as training:
            while training.poll() is None:
                with h5py.File(tmp_path / "report.h5", locking=locking) as report:
                    time.sleep(0.02)
                    iterations = report["main/iteration"][:]
                    assert np.array_equal(iterations, np.arange(1, len(iterations) + 1))
                    assert np.isfinite(report["main/loss"][:]).sum() == len(iterations)
                    lengths.add(len(iterations))
                assert "main/loss" in run("spotter", "show", tmp_path / "report.h5")
        assert training.returncode == 0
        assert len(lengths) > 2
        assert contents(held) == before
