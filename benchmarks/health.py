"""Trains with and without planted faults, and prints the tables of docs/health.md. It needs scikit-learn and h5py."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from common import BIN, output, table

FAULTS = ["nan-input", "huge-lr", "tiny-lr", "dead-relu", "deep-sigmoid", "zero-init", "detached-layer", "overfit"]
HEALTHY = ["diagnose", "fashion_mnist", "tabular", "torch_convnet"]
BATCH_SIZES = [32, 128, 512]
POOL = ThreadPoolExecutor(os.cpu_count())

Findings = list[tuple[str, str]]


def findings(command: list[object]) -> Findings:
    with tempfile.TemporaryDirectory() as out:
        output(BIN / str(command[0]), *command[1:], "--out", out)
        check = subprocess.run([BIN / "spotter", "check", f"{out}/report.h5", "--json"], capture_output=True)
    return [(finding["rule"], finding["tensor"]) for finding in json.loads(check.stdout)]


def on_seeds(seeds: list[int], *command: object) -> Iterator[Findings]:
    return POOL.map(findings, ([*command, "--seed", seed] for seed in seeds))


def fault_row(fault: str, seeds: list[int]) -> list[str]:
    runs = list(on_seeds(seeds, "diagnose", "--fault", fault))
    rule, tensor = first = runs[0][0]
    others = {other for other, _ in runs[0] if all(other in dict(run) for run in runs)} - {rule}
    count = sum(run[:1] == [first] for run in runs)
    return [
        f"`{fault}`",
        f"`{rule}` in `{tensor}`",
        f"{count} of {len(runs)}",
        ", ".join(f"`{o}`" for o in sorted(others)),
    ]


def healthy_row(program: str, seeds: list[int], wine: str) -> list[str]:
    flags = {"tabular": ["--data", wine], "torch_convnet": ["--epochs", "1"]}.get(program, [])
    cells = [f"`{program}`"]
    for runs in map(list, [on_seeds(seeds, program, *flags, "--batch-size", size) for size in BATCH_SIZES]):
        rules = sorted({rule for run in runs for rule, _ in run})
        cells.append(" ".join([f"{sum(map(bool, runs))} of {len(runs)}", *rules]))
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--programs", nargs="+", choices=HEALTHY, default=HEALTHY)
    flags = parser.parse_args()
    os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    if "diagnose" in flags.programs:
        heading = ["Fault", "First finding", "Seeds", "Also on every seed"]
        table(heading, (fault_row(fault, flags.seeds) for fault in FAULTS))
    with tempfile.NamedTemporaryFile() as wine:
        output(sys.executable, "examples/tabular/wine.py", wine.name)
        heading = ["Healthy runs with a finding, by batch size", *map(str, BATCH_SIZES)]
        table(heading, (healthy_row(program, flags.seeds, wine.name) for program in flags.programs))


if __name__ == "__main__":
    main()
