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
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

BIN = Path(os.environ.get("SPOTTER_BIN", "build/bin"))
MODELS = {"gpt2": "GPT-2 small", "resnet50": "ResNet-50"}
CPU_PEERS = {
    "numpy-sort": "NumPy {}, one sort",
    "numpy-sort-avx2": "NumPy {}, one sort, AVX2 only",
    "numpy-percentile": "NumPy {}, `percentile`",
    "chainer": "Chainer {}, ParameterStatistics",
    "torch": "PyTorch {}, `quantile`",
}
GPU_PEERS = {"cupy": "CuPy {}, `percentile`", "torch-cuda": "PyTorch {}, `quantile`"}


def output(*command: object) -> str:
    return subprocess.run([str(part) for part in command], capture_output=True, text=True, check=True).stdout


def table(heading: list[str], rows: Iterable[list[str]]) -> None:
    for row in itertools.chain([heading, ["---"] * len(heading)], rows):
        print(f"| {' | '.join(row)} |", flush=True)
    print(flush=True)


def timed(ms: float, base: float) -> str:
    digits = 0 if ms >= 100 else 1 if ms >= 10 else 2
    ratio = ms / base
    return f"{ms:,.{digits}f} ms ({ratio:.{0 if ratio >= 20 else 2}f} ×)"


def peer_rows(peers: dict[str, str], ours: dict[str, float]) -> Iterable[list[str]]:
    for peer, title in peers.items():
        python = os.environ.get("CHAINER_PYTHON", sys.executable) if peer == "chainer" else sys.executable
        # On some processors NumPy's AVX-512 sort is the slower one by far.
        narrow = ["env", "NPY_DISABLE_CPU_FEATURES=X86_V4 AVX512_ICL AVX512_SPR"] if peer.endswith("-avx2") else []
        command = [*narrow, python, "benchmarks/peers.py", peer.removesuffix("-avx2")]
        try:
            results = {model: json.loads(output(*command, model)) for model in MODELS}
        except subprocess.CalledProcessError as error:
            yield [title.replace(" {}", ""), f"not run: {error.stderr.splitlines()[-1:]}", ""]
            continue
        yield [title.format(results["gpt2"]["version"]), *(timed(results[m]["ms"], ours[m]) for m in MODELS)]


def cpu() -> None:
    flags = ["--benchmark_format=json", "--benchmark_repetitions=7", "--benchmark_enable_random_interleaving=true"]
    results = json.loads(output(BIN / "bench_statistics", *flags))
    best: dict[tuple[str, ...], float] = {}
    for run in results["benchmarks"]:
        key = tuple(run["name"].split("/")[:2])
        if run["run_type"] == "iteration":
            best[key] = min(run["real_time"], best.get(key, float("inf")))
    context = results["context"]
    print(f"CPU: {context['num_cpus']} cores at {context['mhz_per_cpu']} MHz, {context['instruction set']}.\n")

    ours = {model: best[model, "default"] for model in MODELS}
    cases = {
        "read": "One read of the data",
        "default": "**Spotter**",
        "two threads": "Spotter, two threads",
        "avx2": "Spotter, AVX2 only",
    }
    rows = [
        [title, *(timed(best[m, case], ours[m]) for m in MODELS)]
        for case, title in cases.items()
        if ("gpt2", case) in best
    ]
    table(["Time, and times Spotter's", *MODELS.values()], [*rows, *peer_rows(CPU_PEERS, ours)])
    print(
        "Spotter costs " + " and ".join(f"{ours[m] / best[m, 'read']:.2f} reads on {MODELS[m]}" for m in MODELS) + "."
    )
    gain = best["huge", "default"] / best["huge", "two threads"]
    print(f"On one tensor of 38.6 million, two threads are {gain:.2f} times as fast as one.\n")

    variants = {name: ms for (data, name), ms in best.items() if data == "gpt2" and name not in cases}
    variants |= {data.removeprefix("gpt2 "): ms for (data, _), ms in best.items() if data.startswith("gpt2 ")}
    table(
        ["GPT-2 small", "Time, and times the default's"],
        ([name, timed(ms, ours["gpt2"])] for name, ms in sorted(variants.items())),
    )
    shapes = {data: ms for (data, _), ms in best.items() if not data.startswith((*MODELS, "huge"))}
    table(
        ["Ten million values", "Time, and times normal data's"],
        ([name, timed(ms, shapes["normal"])] for name, ms in sorted(shapes.items())),
    )


def gpu() -> None:
    try:
        results: dict[str, Any] = {model: json.loads(output(BIN / "bench_gpu", model)) for model in MODELS}
    except FileNotFoundError:
        return print("GPU: not measured. This build has no CUDA.\n")
    except subprocess.CalledProcessError as error:
        return print(f"GPU: not measured. {error.stderr}")
    print(f"GPU: {results['gpt2']['device']}.\n")
    ours = {model: results[model]["spotter"] for model in MODELS}
    cases = {"read": "One read of the data", "spotter": "**Spotter**", "sort": "`cub::DeviceRadixSort` of each tensor"}
    rows = [[title, *(timed(results[m][case], ours[m]) for m in MODELS)] for case, title in cases.items()]
    table(["Time, and times Spotter's", *MODELS.values()], [*rows, *peer_rows(GPU_PEERS, ours)])


def step_ms(launcher: list[object], *flags: object) -> float:
    steps = 1500
    with tempfile.TemporaryDirectory() as out:
        output(*launcher, BIN / "fashion_mnist", "--iterations", steps, *flags, "--out", out)
        rows = output(BIN / "spotter", "export", f"{out}/report.h5", "--keys", "main/elapsed_time").splitlines()
    return 1e3 * float(list(csv.DictReader(rows))[-1]["value"]) / steps


def demo() -> None:
    def medians(*launcher: object) -> dict[int, float]:
        rounds = [{every: step_ms([*launcher], "--stats-every", every) for every in (0, 10, 1)} for _ in range(7)]
        return {every: statistics.median(one[every] for one in rounds) for every in rounds[0]}

    columns = [medians("env", "OPENBLAS_NUM_THREADS=1"), medians()]
    table(
        ["A step of `fashion_mnist`, and times that without statistics", "One BLAS thread", "All cores"],
        ([f"`--stats-every {every}`", *(timed(ms[every], ms[0]) for ms in columns)] for every in columns[0]),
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
    print(output(launch, 2, BIN / "bench_ranks"))
    one, two = (statistics.median(step_ms([launch, count], "--batch-size", 1024) for _ in range(5)) for count in (1, 2))
    print(f"A step of `fashion_mnist --batch-size 1024` takes {one:.2f} ms on one rank and {two:.2f} ms on two.\n")


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print(output(BIN / "bench_run", folder), end="")
        start = time.perf_counter()
        output(BIN / "spotter", "html", f"{folder}/wide.h5", "-o", f"{folder}/page.html")
        seconds, megabytes = time.perf_counter() - start, Path(folder, "page.html").stat().st_size / 1e6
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
