"""`spotter diff` on a report and on copies of it with changes planted through h5py."""

import random
import shutil

import h5py
import numpy as np
import pytest
from helpers import ROOT, attempt, diff, refusal, run

RUN = ROOT / "tests/promises/0.1/run"
ABSENT = np.uint64(0x7FF80000000007A2).view(np.float64)
with h5py.File(RUN / "report.h5") as original:
    NAMES = list(original["parameters/parameter"].asstr())
    SAMPLED = original["parameters/iteration"][...].tolist()


def changed(folder, name="b"):
    """An open copy of the report, to write to."""
    (folder / name).mkdir(exist_ok=True)
    return h5py.File(shutil.copy(RUN / "report.h5", folder / name), "r+")


def place(result):
    return tuple(result["first"][part] for part in ("iteration", "tensor", "key"))


def test_times_are_ignored(tmp_path):
    for name, value in [("a", 0.001), ("b", 0.5)]:
        with changed(tmp_path, name) as report:
            report["main/elapsed_time"][...] += value
            report["main/step_time"] = report["main/tokens_per_second"] = np.full(6, value)
            report.attrs.update(start_time=f"later {name}", lr=value)
    text = run("spotter", "diff", tmp_path / "a", tmp_path / "b/report.h5")
    assert text.startswith("The runs agree exactly") and "lr 0.001 / 0.5" in text and "later" not in text
    assert "(times): main/step_time, main/tokens_per_second" in text


def test_a_loss_is_never_taken_for_a_time(tmp_path):
    for name, value in [("a", 1.0), ("b", 2.0)]:
        with changed(tmp_path, name) as report:
            report["main/loss_duration"] = np.full(6, value)
    result = attempt("spotter", "diff", tmp_path / "a", tmp_path / "b")
    assert result.returncode == 1 and "main/loss_duration" in result.stdout.splitlines()[0]


@pytest.mark.parametrize("seed", range(12))
def test_the_first_of_several_last_bits_in_the_order_of_cause(tmp_path, seed):
    draw, planted = random.Random(seed), []
    with changed(tmp_path) as report:
        for _ in range(4):
            stage, key = draw.choice(list(enumerate(["data/l1", "main/loss", "grad/l1", "update/l1"])))
            row, tensor = draw.randrange(1, 3), draw.randrange(len(NAMES))
            if key == "main/loss":
                cell, order, name = SAMPLED[row] - 1, 0, ""
            else:
                key, cell, order, name = (
                    f"parameters/{key}",
                    (row, tensor),
                    -tensor if stage == 2 else tensor,
                    NAMES[tensor],
                )
            if np.isfinite(report[key][cell]):
                report[key][cell] = np.nextafter(report[key][cell], np.inf)
                planted.append((SAMPLED[row], stage, order, name, key))
    iteration, _, _, name, key = min(planted)
    result = diff(RUN, tmp_path / "b")
    assert place(result) == (iteration, name, key)
    assert {row["tensor"] for row in result["tensors"]} == {one[3] for one in planted}


def test_weights_that_were_sampled_after_the_update_follow_the_loss(tmp_path):
    for when, key in [(1.0, "parameters/data/l2"), (0.0, "main/loss")]:
        for name in "ab":
            with changed(tmp_path, name) as report:
                report["parameters/before_update"] = when
                if name == "b":
                    report["parameters/data/l2"][1, 0] += 1
                    report["main/loss"][SAMPLED[1] - 1] += 1
        assert diff(tmp_path / "a", tmp_path / "b")["first"]["key"] == key


def test_a_tolerance_and_how_the_gap_grows(tmp_path):
    with changed(tmp_path) as report:
        before = report["main/loss"][...]
        report["main/loss"][...] = after = before * (1 + np.array([0, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2]))
        report["parameters/grad/zeros"][0, 0] += 1
        report["parameters/data/mean"][0, 0] += 1e-7 * report["parameters/data/std"][0, 0]
    gaps = np.abs(after - before) / np.maximum(after, before)
    result = diff(RUN, tmp_path / "b", "--rtol", 5e-5)
    assert place(result) == (4, "", "main/loss") and [result["first"][side] for side in "ab"] == [before[3], after[3]]
    assert [(row["gap"], row["iteration"], row["since"]) for row in result["tensors"]] == [(gaps[5], 6, 4)]
    assert len(result["growth"]) > 1
    assert all(row["loss"] == gaps[row["iteration"] - 1] for row in result["growth"])
    assert diff(RUN, tmp_path / "b", "--rtol", 0.1).items() >= {"first": None, "largest_gap": gaps[5]}.items()
    assert diff(RUN, tmp_path / "b", "--rtol", 5e-7, "--exclude", "loss")["first"] is None
    assert place(diff(RUN, tmp_path / "b", "--include", "*/grad/*")) == (SAMPLED[0], NAMES[0], "parameters/grad/zeros")


def test_nan_and_a_missing_gradient_pass_no_tolerance(tmp_path):
    for key, value in [("parameters/data/l2", np.nan), ("parameters/data/l2", np.inf), ("parameters/grad/l2", ABSENT)]:
        with changed(tmp_path) as report:
            report[key][1, 0] = value
        assert place(diff(RUN, tmp_path / "b", "--rtol", 100)) == (SAMPLED[1], NAMES[0], key)
        assert diff(tmp_path / "b", tmp_path / "b")["first"] is None
    assert "B: absent" in attempt("spotter", "diff", RUN, tmp_path / "b").stdout


def test_what_only_one_has_is_listed_and_rename_matches_it(tmp_path):
    with changed(tmp_path) as report:
        report.move("main/ratio", "main/share")
        report["parameters/parameter"][0] = "red\x1b[31m"
        report["parameters/data/l2"][2, 0] += 1
        report["validation/iteration"][1] += 1
        report["main/accuracy"][0] = ABSENT
    result = diff(RUN, tmp_path / "b")
    assert result["first"] is None
    assert result["only_a"] == {
        "keys": ["main/ratio"],
        "tensors": [NAMES[0]],
        "iterations": {"validation": [6]},
        "cells": ["main/accuracy"],
    }
    assert result["only_b"] == {
        "keys": ["main/share"],
        "tensors": ["red\x1b[31m"],
        "iterations": {"validation": [7]},
        "cells": [],
    }
    renames = ["--rename", f"{NAMES[0]}=red\x1b[31m", "--rename", "ratio=share"]
    assert diff(RUN, tmp_path / "b", *renames)["only_a"]["keys"] == []
    text = attempt("spotter", "diff", tmp_path / "b", RUN, *renames).stdout
    assert r"in parameters/data/l2 of red\x1b[31m" in text and "\x1b" not in text


def test_bad_input_gets_one_clear_error(tmp_path):
    snapshot = RUN / "snapshot_iter_6.h5"
    with changed(tmp_path) as report:
        for table in report.values():
            for rows in [table.get("iteration"), table.get("counter/picture/iteration")]:
                if rows is not None:
                    rows[...] += 100
    (tmp_path / "cut.h5").write_bytes((RUN / "report.h5").read_bytes()[:9000])
    h5py.File(tmp_path / "plain.h5", "w").close()
    for arguments, words in [
        ([RUN, snapshot], "two of one kind"),
        ([snapshot, RUN], "two of one kind"),
        ([RUN, tmp_path / "b"], "nothing in common"),
        ([RUN, RUN, "--include", "nothing"], "patterns"),
        ([RUN, tmp_path / "gone"], "No such file"),
        ([RUN, tmp_path / "cut.h5"], "damaged"),
        ([RUN, tmp_path / "plain.h5"], "not a Spotter"),
        ([RUN], "two inputs"),
        ([RUN, RUN, RUN], "two inputs"),
        ([RUN, RUN, "--rtol", "-1"], "--rtol"),
        ([RUN, RUN, "--rtol", "nan"], "--rtol"),
        ([RUN, RUN, "--rename", "l1"], "FROM=TO"),
        ([RUN, RUN, "--sort", "name"], "for checkpoints"),
    ]:
        result = attempt("spotter", "diff", *arguments)
        assert (result.returncode, result.stdout) == (2, "") and words in result.stderr, arguments
    assert "is a report" in refusal("spotter", "stats", RUN / "report.h5")
