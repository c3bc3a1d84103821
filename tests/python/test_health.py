"""Faults planted in real training, and `spotter check` on the reports."""

import json

import h5py
import pytest
from helpers import attempt, refusal, run

# What each fault must cause, as a rule and a tensor.
EXPECTED = {
    "nan-input": [("non-finite", "input")],
    "huge-lr": [("large-update", "l1/W"), ("loss-diverging", "main/loss")],
    "tiny-lr": [("small-update", "l1/W"), ("loss-stalled", "main/loss")],
    "dead-relu": [("dead-units", "relu2")],
    "deep-sigmoid": [("vanishing-gradient", "l1/W")],
    "zero-init": [("all-zero", "l1/W")],
    "detached-layer": [("unchanged-parameter", "l2/W")],
    "overfit": [("overfitting", "validation/loss")],
}


def diagnose(folder, fault, seed=1, *flags):
    return run("diagnose", "--device", "cpu", "--fault", fault, "--seed", seed, "--out", folder, *flags)


def check(report, *flags):
    result = attempt("spotter", "check", report, "--json", *flags)
    findings = json.loads(result.stdout)
    assert result.returncode == (1 if findings else 0)
    assert all(finding.keys() == {"rule", "tensor", "iteration", "message"} for finding in findings)
    return [(finding["rule"], finding["tensor"]) for finding in findings]


@pytest.mark.slow
@pytest.mark.parametrize("fault", EXPECTED)
def test_a_planted_fault_is_found_on_five_seeds(tmp_path, fault):
    for seed in range(1, 6):
        printed = diagnose(tmp_path / str(seed), fault, seed)
        found = check(tmp_path / str(seed) / "report.h5")
        assert found[0] == EXPECTED[fault][0]
        assert set(EXPECTED[fault]) <= set(found) and len(set(found)) == len(found)
        assert EXPECTED[fault][0][0] in printed
        if fault == "detached-layer":
            assert {tensor for _, tensor in found} == {"l2/W", "l2/b"}


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "batch"), [(1, 32), (2, 64), (3, 128), (4, 256), (5, 512)])
def test_a_healthy_run_has_no_finding(tmp_path, seed, batch):
    assert "Findings: 0" in diagnose(tmp_path, "none", seed, "--batch-size", batch)
    assert check(tmp_path / "report.h5") == []
    assert not list(tmp_path.glob("flight*"))


def test_the_demo_is_healthy(default_run):
    assert run("spotter", "check", default_run / "report.h5") == "No findings.\n"


def test_findings_lead_the_views_and_the_rules_need_only_the_tables(tmp_path):
    diagnose(tmp_path, "dead-relu", 1, "--iterations", 100)
    report = tmp_path / "report.h5"
    assert "dead-units" in run("spotter", "show", report).split("main/loss")[0]
    run("spotter", "html", report, "-o", tmp_path / "page.html")
    assert '"rule":"dead-units"' in (tmp_path / "page.html").read_text()
    with h5py.File(tmp_path / "flight_iter_51.h5") as flight:
        assert list(flight["activations/iteration"]) == list(range(1, 52))
    with h5py.File(report, "r+") as file:
        assert list(file["activations/iteration"]) == list(range(10, 101, 10))
        assert "dead-units" in file["findings/rule"].asstr()[...]
        del file["findings"]
    assert ("dead-units", "relu2") in check(report)
    assert ("dead-units", "relu2") not in check(report, "--ignore", "dead-units:relu2")
    assert check(report, "--ignore", "*") == []


def test_check_tells_a_bad_file_from_a_finding(tmp_path):
    assert attempt("spotter", "check", tmp_path / "missing.h5").returncode == 2
    assert "no such fault" in refusal("diagnose", "--fault", "typo", "--out", tmp_path)
