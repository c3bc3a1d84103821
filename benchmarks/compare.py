"""Measures Spotter and its peers in one run, and prints the tables of docs/performance.md. scripts/bench starts it."""

import argparse
import csv
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from common import BIN, KINDS, MODELS, REAL, RELEASE_BIN, output, peer_rows, real_file, table, timed
from engine import DTYPES, cpu

GPU_PEERS = {"cupy": "CuPy {}, `percentile`", "torch-cuda": "PyTorch {}, `quantile`"}


def gpu() -> None:
    if not (BIN / "bench_gpu").exists():
        return print("GPU: not measured. This build has no CUDA.\n")
    files = list(itertools.product(MODELS, KINDS, DTYPES))
    try:
        results: dict[tuple[str, str, str], Any] = {
            file: json.loads(output(BIN / "bench_gpu", real_file(*file))) for file in files
        }
    except subprocess.CalledProcessError as error:
        return print(f"GPU: not measured. {error.stderr}")
    print(f"GPU: {results[files[0]]['device']}.\n")
    cases = {"read": "One read", "spotter": "**Spotter**", "sort": "`cub::DeviceRadixSort` of each tensor"}
    table(
        ["Time, and times one read's", *cases.values()],
        (
            [f"{MODELS[model]}, {kind}, {dtype}", *(timed(ms[case], ms["read"]) for case in cases)]
            for (model, kind, dtype), ms in results.items()
        ),
    )
    ours = {model: results[model, "weights", "float32"]["spotter"] for model in MODELS}
    table(["Float32 weights: time, and times Spotter's", *MODELS.values()], peer_rows(GPU_PEERS, ours))


def step_ms(launcher: list[object], *flags: object, programs: Path = BIN) -> float:
    steps = 900
    with tempfile.TemporaryDirectory() as out:
        output(*launcher, programs / "fashion_mnist", "--iterations", steps, *flags, "--out", out)
        rows = output(BIN / "spotter", "export", f"{out}/report.h5", "--keys", "main/elapsed_time").splitlines()
    return 1e3 * float(list(csv.DictReader(rows))[-1]["value"]) / steps


def demo() -> None:
    builds = {"Spotter": BIN, "Release 0.1": RELEASE_BIN}
    runs = [(name, every) for name in builds for every in (0, 10, 1)]
    one_thread: list[object] = ["env", "OPENBLAS_NUM_THREADS=1"]
    rounds = [
        {(name, every): step_ms(one_thread, "--stats-every", every, programs=builds[name]) for name, every in runs}
        for _ in range(7)
    ]
    ms = {run: min(one[run] for one in rounds) for run in runs}
    table(
        ["A step of `fashion_mnist`, and times that without statistics", *builds],
        (
            [f"`--stats-every {every}`", *(timed(ms[name, every], ms[name, 0]) for name in builds)]
            for every in (0, 10, 1)
        ),
    )


def libtorch() -> None:
    if not (BIN / "bench_libtorch").exists():
        return print("LibTorch: not measured. This build has none.\n")
    with tempfile.TemporaryDirectory() as folder:
        print(output(BIN / "bench_libtorch", folder))


def ranks() -> None:
    if not shutil.which("mpirun"):
        return print("Several ranks: not measured. There is no mpirun.\n")
    launch = "tests/distributed/launch"
    print(output(launch, 2, BIN / "bench_ranks", REAL))
    one, two = (statistics.median(step_ms([launch, count], "--batch-size", 1024) for _ in range(5)) for count in (1, 2))
    print(f"A step of `fashion_mnist --batch-size 1024` takes {one:.2f} ms on one rank and {two:.2f} ms on two.\n")


H5PY_READS_ALL = """
import sys, time, h5py
start = time.process_time()
with h5py.File(sys.argv[1]) as report:
    [dataset[...] for dataset in report["main"].values()]
print(time.process_time() - start)
"""


def cost(*command: object) -> tuple[float, float]:
    """The CPU seconds of a command, and its peak memory in MB."""
    child = subprocess.Popen([str(part) for part in command], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in (0, 1):
        raise subprocess.CalledProcessError(child.returncode, child.args)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print(output(BIN / "bench_run", folder), end="")
        for keys in (300, 3000, 10000):
            report = f"{folder}/keys{keys}/report.h5"
            ours = float(output(BIN / "bench_run", report))
            theirs = float(output(sys.executable, "-c", H5PY_READS_ALL, report))
            print(f"| Opening and reading a report of {keys:,} keys | {ours:.2f} s ({ours / theirs:.1f} × h5py's) |")
        for tensors, steps in ((300, 1000), (3000, 256), (30000, 32)):
            seconds, peak = cost(BIN / "spotter", "check", f"{folder}/check{tensors}.h5")
            print(f"| `spotter check`, {steps:,} steps of {tensors:,} tensors | {peak:.0f} MB, in {seconds:.1f} s |")
        seconds, _ = cost(BIN / "spotter", "html", f"{folder}/wide.h5", "-o", f"{folder}/page.html")
        megabytes = Path(folder, "page.html").stat().st_size / 1e6
    print(f"| The page of 300 tensors, sampled every 10 of 100,000 steps | {megabytes:.1f} MB, in {seconds:.0f} s |\n")


def main() -> None:
    parts = {part.__name__: part for part in (cpu, gpu, demo, libtorch, ranks, run)}
    parser = argparse.ArgumentParser("scripts/bench", description="Measures Spotter and its peers.")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - parts.keys():
        parser.error(f"there is no part {', '.join(unknown)}")
    for name in chosen:
        parts[name]()


if __name__ == "__main__":
    main()
