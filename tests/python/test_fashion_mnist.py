"""The example, as its users run it."""

import random
import shutil
import signal
import subprocess
import time

import h5py
import numpy as np
import pytest
import xarray
from helpers import BIN, contents, refusal, run

SMALL = ["--limit", "1000", "--device", "cpu"]


def losses(folder):
    with h5py.File(folder / "report.h5") as report:
        return report["main/loss"][:]


def start(*flags):
    return subprocess.Popen([BIN / "fashion_mnist", *map(str, flags)], stdout=subprocess.PIPE, text=True)


def wait_for(path):
    deadline = time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_the_defaults_reach_87_percent_and_the_report_has_named_axes(default_run):
    folder = default_run
    tree = xarray.open_datatree(folder / "report.h5")
    assert tree.attrs["spotter_format"] == 1 and tree.attrs["device"] == "cpu"
    assert tree["validation/accuracy"][-1] >= 0.87
    assert np.array_equal(tree["main/loss"].iteration, np.arange(1, 4689))
    assert tree["parameters/grad/percentiles"].dims == ("iteration", "parameter", "percentile")
    assert tree["parameters/size"].sel(parameter="l1/W") == 784 * 256
    with xarray.open_dataset(folder / "report.h5", group="parameters/data") as group:
        assert list(group.parameter.values) == [f"l{layer}/{name}" for layer in range(1, 5) for name in "Wb"]
    assert "result/run-2/report.h5" in run("fashion_mnist", *SMALL, "--iterations", 1, cwd=folder.parents[1])


def test_the_reported_statistics_are_numpys_of_the_saved_weights(tmp_path, small_data):
    run("fashion_mnist", *SMALL, "--data", small_data, "--iterations", 20, "--out", tmp_path)
    with h5py.File(tmp_path / "snapshot_iter_20_stop.h5") as snapshot, h5py.File(tmp_path / "report.h5") as report:
        table = report["parameters"]
        for index, name in enumerate(table["parameter"].asstr()):
            weights = snapshot[f"model/networks/main/weights/{name}"][...].astype(np.float64)
            expected = np.percentile(weights, table["percentile"][:])
            assert np.array_equal(table["data/percentiles"][-1, index], expected)
            assert table["data/std"][-1, index] == pytest.approx(weights.std(), rel=1e-12)


def test_any_number_of_kills_changes_nothing(tmp_path, small_data):
    flags = [
        *SMALL,
        "--data",
        small_data,
        "--iterations",
        300,
        "--snapshot-every",
        7,
        "--commit-interval",
        0.02,
        "--resume",
    ]
    run("fashion_mnist", *flags, "--out", tmp_path / "unbroken")
    delays = random.Random(1)
    for _ in range(12):
        with start(*flags, "--out", tmp_path / "killed") as training:
            time.sleep(delays.uniform(0.02, 0.3))
            training.kill()
    run("fashion_mnist", *flags, "--out", tmp_path / "killed")
    assert "resumed at iteration 300" in run("fashion_mnist", *flags, "--out", tmp_path / "killed")
    for name in ["report.h5", "snapshot_iter_300_stop.h5"]:
        assert contents(tmp_path / "killed" / name) == contents(tmp_path / "unbroken" / name)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_exits_cleanly(tmp_path, small_data, number):
    flags = [*SMALL, "--data", small_data, "--out", tmp_path, "--resume"]
    with start(*flags, "--epochs", 1e6) as training:
        wait_for(tmp_path / "report.h5")
        training.send_signal(number)
        assert "Stopped at iteration" in training.communicate()[0]
    assert training.returncode == 0
    steps = len(losses(tmp_path))
    assert f"resumed at iteration {steps}\n" in run("fashion_mnist", *flags, "--iterations", steps + 1)


def test_a_second_signal_exits_at_once(tmp_path, small_data):
    with start(*SMALL, "--data", small_data, "--out", tmp_path, "--epochs", 1e6) as training:
        wait_for(tmp_path / "report.h5")
        for number in [signal.SIGSTOP, signal.SIGINT, signal.SIGTERM, signal.SIGCONT]:
            training.send_signal(number)
    assert training.returncode in (-signal.SIGINT, -signal.SIGTERM)
    assert h5py.is_hdf5(tmp_path / "report.h5")


def test_bad_data_and_bad_folders_give_one_clear_error(tmp_path, small_data):
    copy = shutil.copytree(small_data, tmp_path / "data")
    labels = copy / "t10k-labels-idx1-ubyte"
    good = labels.read_bytes()

    def error(out=tmp_path / "out"):
        return refusal("fashion_mnist", *SMALL, "--data", copy, "--iterations", 1, "--out", out)

    for damaged, words in [
        (good[:-1], "cut short"),
        (good[:-1] + b"\x0a", "example 999 has the label 10"),
        (good[:4] + (999).to_bytes(4, "big") + good[8:-1], "one label for each"),
    ]:
        labels.write_bytes(damaged)
        assert words in error() and "t10k" in error()
    labels.unlink()
    assert "no such file" in error()
    assert not (tmp_path / "out").exists()

    labels.write_bytes(good)
    assert "Cannot create the folder" in error(labels / "out")
    run("fashion_mnist", *SMALL, "--data", copy, "--iterations", 3, "--out", tmp_path / "out")
    assert "from an earlier run" in error()
    assert len(losses(tmp_path / "out")) == 3


@pytest.mark.parametrize("module", [None, b"not a library"])
def test_without_a_usable_cuda_module_it_trains_on_the_cpu_and_says_why(tmp_path, small_data, module):
    shutil.copytree(BIN.parent / "lib", tmp_path / "lib", symlinks=True, ignore=shutil.ignore_patterns("*cuda*"))
    (tmp_path / "bin").mkdir()
    program = shutil.copy(BIN / "fashion_mnist", tmp_path / "bin")
    if module:
        (tmp_path / "lib" / "libspotter_cuda.so").write_bytes(module)
    reason = "cannot be loaded" if module else "no CUDA module"
    flags = ["--data", small_data, "--iterations", 1, "--out", tmp_path / "out"]
    assert reason in refusal(program, *flags, "--device", "cuda")
    first_line = run(program, *flags).splitlines()[0]
    assert "cpu" in first_line and reason in first_line


@pytest.mark.cuda
def test_a_gpu_follows_the_cpu(tmp_path, small_data):
    def follows(seed):
        for device in ["cpu", "cuda"]:
            flags = ["--device", device, "--seed", seed, "--out", tmp_path / f"{device}{seed}"]
            run("fashion_mnist", "--data", small_data, "--iterations", 20, *flags)
        return np.abs(losses(tmp_path / f"cpu{seed}") - losses(tmp_path / f"cuda{seed}")).max() < 1e-3

    # Rounding can flip a ReLU.
    assert sum(follows(seed) for seed in range(5)) >= 4


@pytest.mark.cuda
def test_a_gpu_that_is_too_small_gives_one_clear_error(tmp_path, small_data):
    flags = ["--device", "cuda", "--batch-size", 500_000_000, "--out", tmp_path]
    assert "cuda:0 is out of memory" in refusal("fashion_mnist", "--data", small_data, *flags)


def test_a_closed_pipe_loses_no_row(tmp_path, small_data):
    with start(*SMALL, "--data", small_data, "--iterations", 50, "--out", tmp_path) as training:
        training.stdout.close()
    assert training.returncode == 0 and len(losses(tmp_path)) == 50
