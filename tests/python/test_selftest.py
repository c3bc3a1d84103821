"""spotter selftest, with a sound GPU, a faulty one, and none."""

import os
import re

import pytest
from helpers import BIN, attempt, refusal

CHECKS = 12


def selftest(fault=None):
    """The exit status, the lines of the checks by their verdict, and the whole output."""
    preload = f"{BIN.parent / 'lib' / 'libgpu_faults.so'}:{os.environ.get('LD_PRELOAD', '')}"
    env = {"LD_PRELOAD": preload, "GPU_FAULT": fault} if fault else {}
    result = attempt("spotter", "selftest", "--megabytes", 1, env=env)
    lines = {verdict: re.findall(f"^{verdict} +(.*)", result.stdout, re.MULTILINE) for verdict in ("ok", "FAIL")}
    assert len(lines["ok"] + lines["FAIL"]) == CHECKS, result.stdout + result.stderr
    return result.returncode, lines, result.stdout


@pytest.mark.cuda
def test_a_sound_gpu_passes():
    status, lines, output = selftest()
    assert (status, lines["FAIL"]) == (0, []), output
    counts = [int(re.search(r"(\d+) numbers", line)[1]) for line in lines["ok"]]
    # Of each type, four tensors with 15 single statistics, 7 percentiles, 64 bins and 279 exponents.
    assert counts[0] == 14 * 4 * (15 + 7 + 64 + 279)
    assert min(counts) > 0
    assert output.endswith(f"Passed: the GPU and the CPU agree on {sum(counts)} numbers\n")
    assert re.search(r"compute capability \d+\.\d.*\nCUDA driver \d+\.\d", output)
    assert all(" x one read" in line for line in lines["ok"][-3:])


@pytest.mark.cuda
def test_a_gpu_that_runs_no_kernel_fails_every_check():
    status, lines, output = selftest("idle")
    assert (status, lines["ok"]) == (1, []), output
    assert output.endswith(f"FAILED: {CHECKS} of {CHECKS} checks\n")


@pytest.mark.cuda
@pytest.mark.slow
def test_one_wrong_bit_in_a_large_tensor_fails():
    status, lines, output = selftest("bit")
    assert status == 1
    assert lines["ok"][0].startswith("small tensors") and lines["FAIL"][0].startswith("large tensors"), output
    assert re.search(r"float32, \w+ of unaligned values: GPU \S+, CPU \S+", output)


def test_without_a_gpu_it_says_why_and_does_not_pass():
    no_gpu = {"LD_PRELOAD": "", "LD_LIBRARY_PATH": "", "CUDA_VISIBLE_DEVICES": ""}
    result = attempt("spotter", "selftest", env=no_gpu)
    assert result.returncode == 2
    assert re.fullmatch(r"spotter: cuda:0 is not usable: .+\.\n", result.stderr)
    assert re.fullmatch(r"spotter \S+ selftest\n", result.stdout)


@pytest.mark.parametrize("flags", [["--gpu", "-1"], ["--gpu", "cpu"], ["--megabytes", "0"]])
def test_no_flag_leaves_it_nothing_to_compare(flags):
    assert flags[0] in refusal("spotter", "selftest", *flags)
